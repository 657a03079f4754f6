//go:build engines

package e2e

import (
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gpu-hook/gpu-hook/e2e/testbed"
)

const podmanConfig = `[containers]
pids_limit = 0
netns = "none"
default_ulimits = ["nofile=1024:1024", "nproc=1024:1024"]
[network]
network_config_dir = "/dev/shm"
[engine]
cgroup_manager = "cgroupfs"
events_logger = "none"
runtime = "runc"
`

// podman sets up Debian's old one or conda-forge's current one, with the scene's
// image, whose own variable asks for every GPU.
func (n *node) podman(current bool, as ...string) tool {
	program := testbed.Find(n, "podman")
	if current {
		program = n.Unpacked("new-podman").Path("bin/podman")
		n.root.Link("/usr/local/bin/podman", program)
		n.root.Link("/usr/bin/crun", n.Unpacked("new-crun").Path("bin/crun"))
	}
	n.root.Write("/etc/containers/containers.conf", podmanConfig)
	n.root.Write("/etc/containers/policy.json", `{"default": [{"type": "insecureAcceptAnything"}]}`)
	// conda's build would look for its settings under its own prefix.
	podman := tool(as).with("env", "CONTAINERS_CONF=/etc/containers/containers.conf", "PODMAN_IGNORE_CGROUPSV1_WARNING=1", program, "--storage-driver", "vfs")
	if len(as) > 0 {
		n.Cleanup(n.stopPause)
	}
	podman.run("import", "--change", "ENV NVIDIA_VISIBLE_DEVICES=all", n.Tar(n.image), "image").OK(n)
	return podman
}

// stopPause ends the process that holds rootless Podman's user namespace.
func (n *node) stopPause() {
	text, err := os.ReadFile("/run/user/" + strconv.Itoa(testbed.UserID) + "/libpod/tmp/pause.pid")
	if pid, _ := strconv.Atoi(strings.TrimSpace(string(text))); err == nil && pid > 1 {
		testbed.Must(n, unix.Kill(pid, unix.SIGKILL))
		time.Sleep(50 * time.Millisecond)
	}
}

const annotation = "--annotation=gpu-hook.devices="

func TestEnginePodmanWithTheShippedHookFiles(t *testing.T) {
	n := newNode(t)
	run := n.podman(false).with("--hooks-dir", testbed.Repository(n)+"/hooks.d", "run", "--rm")
	n.want(run.run(annotation+"all", "image", "cuda-app").OK(n), sees("3"))
	n.want(run.run("image", "probe", "load", "libcuda.so.1").OK(n), "absent")
}

func TestEnginePodman(t *testing.T) {
	t.Parallel()
	for name, setting := range map[string]struct{ current, rootless bool }{
		"old": {}, "old, rootless": {rootless: true}, "current": {current: true}, "current, rootless": {current: true, rootless: true},
	} {
		t.Run(name, func(t *testing.T) {
			n := newNode(t)
			var as []string
			if setting.rootless {
				as = n.AddUser()
			}
			podman := n.podman(setting.current, as...)
			run := podman.with("run", "--rm")
			ask := func(devices string, flags ...string) testbed.Result {
				return run.with(flags...).run(annotation+devices, "image", "cuda-app")
			}

			said := gpuHook.run("install", "podman").OK(n)
			n.want(run.run("--device", "nvidia.com/gpu=1", "image", "sh", "-c", "cuda-app; ls /dev/nvidia?").OK(n), sees("1"), "/dev/nvidia0")
			n.want(run.run("--device", "nvidia.com/gpu=all", "--read-only", "image", "cuda-app").OK(n), sees("3"))
			if !setting.current {
				n.contains(said, "only CDI is set up")
				n.contains(ask("all").Stderr, "libcuda.so.1: cannot open")
				gpuHook.run("install", "podman", "--force").OK(n)
			}
			n.want(run.run("image", "probe", "load", "libcuda.so.1").OK(n), "absent")
			list := annotation + "0,2"
			if !setting.current {
				list = `--annotation="gpu-hook.devices=0,2"` // it splits the option at commas
			}
			n.want(run.run(list, "image", "cuda-app").OK(n), sees("2"))
			n.want(ask("all", "--read-only").OK(n), sees("3"))
			n.want(ask("all", "--runtime", "crun").OK(n), sees("3"))
			n.want(ask("all", "--device", "nvidia.com/gpu=0").OK(n), sees("1"))
			if setting.rootless || setting.current {
				n.want(ask("all", "--userns=keep-id").OK(n), sees("3"))
			}
			n.root.Write("/etc/subuid", n.root.Read("/etc/subuid")+"containers:500000:200000\n")
			n.root.Write("/etc/subgid", n.root.Read("/etc/subgid")+"containers:500000:200000\n")
			n.want(ask("all", "--userns=auto:size=2000").OK(n), sees("3"))

			// The precreate stage has put the nodes where the runtime sees them.
			podman.run("create", "--name", "made", annotation+"1", "image", "true").OK(n)
			podman.run("init", "made").OK(n)
			n.contains(n.root.Read(podman.run("inspect", "--format", "{{.OCIConfigPath}}", "made").OK(n)), `"/dev/nvidia0"`)
			podman.run("rm", "--force", "made").OK(n)

			journal := n.journal()
			if failure := ask("7").Stderr; !setting.rootless { // whose output here is a pipe of root's
				n.contains(failure, `gpu-hook: gpu-hook.devices: unknown GPU "7"`)
			}
			n.contains(journal(), `unknown GPU "7"`)
			n.contains(ask("all", "--runtime", "crun", "--env", "NVIDIA_REQUIRE_CUDA=cuda>=99").Stderr, "gpu-hook")
			n.contains(journal(), "NVIDIA_DISABLE_REQUIRE")

			gpuHook.run("uninstall", "podman").OK(n)
			n.want(run.run(annotation+"all", "image", "probe", "load", "libcuda.so.1").OK(n), "absent")
		})
	}
}

func TestEnginePodmanReadsItsConfiguredFolder(t *testing.T) {
	n := newNode(t)
	podman := n.podman(false)
	podman = podman[slices.Index(podman, testbed.Find(n, "podman")):] // with no CONTAINERS_CONF
	n.root.Write("/etc/containers/containers.conf.d/site.conf", "[engine]\nhooks_dir = [\"/etc/site/hooks\"]\n")
	gpuHook.run("install", "podman", "--force").OK(n)
	n.want(podman.run("run", "--rm", annotation+"all", "image", "cuda-app").OK(n), sees("3"))
}

func TestEnginePodmanCDIOutlivesADriverUpgrade(t *testing.T) {
	n := newNode(t)
	run := n.podman(false).with("run", "--rm", "--device", "nvidia.com/gpu="+testbed.UUID(1), "image")
	gpuHook.run("cdi", "--output", "/etc/cdi/").OK(n)
	n.removeDriver()
	machine := testbed.Host{Tree: n.root}
	machine.InstallLibraries(testbed.SystemFolder, laterVersion)
	machine.LoadModule(laterVersion, 2, 0, 1)
	machine.SetUVMMajor(509)
	gpuHook.run("prepare").OK(n)
	n.want(run.run("sh", "-c", "cuda-app; probe load libcuda.so.1").OK(n), sees("1"), laterVersion)

	gpuHook.run("cdi", "--mounts", "--output", "/etc/cdi/").OK(n)
	n.want(run.run("sh", "-c", "cuda-app; ls "+folder+" 2>/dev/null || echo no hook").OK(n), sees("1"), "no hook")
}

func TestEnginePodmanBuild(t *testing.T) {
	n := newNode(t)
	n.removeDriver()
	n.image = n.compilerImage()
	podman := n.podman(false)
	podman.run("import", n.Tar(n.image), "base").OK(n)
	gpuHook.run("install", "podman").OK(n)
	build := podman.with("build", "--network", "none", "--pull-never", "--ulimit", "nofile=1024:1024", "--ulimit", "nproc=1024:1024", "-t", "built")
	n.contains(build.run(n.buildContext("base")).Output(), "cannot find -lcuda")
	build.run("--runtime", "/usr/local/bin/gpu-hook-runc", n.buildContext("base")).OK(n)
	n.checkBuilt(podman.with("run", "--rm", "built"))
}
