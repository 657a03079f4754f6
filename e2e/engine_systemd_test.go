//go:build engines

package e2e

import (
	"slices"
	"strings"
	"testing"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/gpu-hook/gpu-hook/e2e/testbed"
)

// bootSystemd runs the machine's own systemd as process 1 of a container, with
// only the bus started. It returns the tool that runs a command there.
func (s *scene) bootSystemd() (inside tool, root testbed.Tree) {
	testbed.Find(s, "systemctl")
	testbed.Find(s, "dbus-daemon")
	root = s.Tree("root")
	s.Overlay(root.Root, s.host.Root, "/")
	root.Remove("/etc/systemd/system", "/etc/docker", "/etc/cdi", "/etc/fstab", "/etc/gpu-hook", "/usr/local/bin/docker", "/lib/systemd/system-generators")
	root.Copy(s.Hook, "/usr/bin/gpu-hook")
	root.Write("/etc/containers/containers.conf", strings.Replace(podmanConfig, "cgroupfs", "systemd", 1))
	root.Write("/etc/systemd/system/test.target", "[Unit]\nDefaultDependencies=no\nWants=dbus.socket dbus.service\n")
	for _, target := range []string{"sysinit", "basic", "sockets"} {
		root.Write("/lib/systemd/system/"+target+".target", "[Unit]\nDefaultDependencies=no\n")
		root.Remove("/lib/systemd/system/" + target + ".target.wants")
	}

	c := s.Container(s.host, root).WithoutHook().Setenv("container=oci")
	caps := append(slices.Clone(c.Process.Capabilities.Bounding), "CAP_SYS_ADMIN", "CAP_SYS_CHROOT", "CAP_SYS_PTRACE", "CAP_SETPCAP", "CAP_SETFCAP", "CAP_KILL",
		"CAP_FSETID", "CAP_NET_ADMIN", "CAP_NET_RAW", "CAP_NET_BIND_SERVICE", "CAP_AUDIT_WRITE", "CAP_DAC_READ_SEARCH")
	c.Process.Capabilities, c.Process.NoNewPrivileges = &specs.LinuxCapabilities{Bounding: caps, Effective: caps, Permitted: caps}, false
	c.Linux.Namespaces = append(c.Linux.Namespaces, specs.LinuxNamespace{Type: specs.CgroupNamespace})
	c.Linux.MaskedPaths, c.Linux.ReadonlyPaths = nil, []string{"/proc/sys/fs", "/proc/sys/vm", "/proc/sys/kernel"}
	for _, major := range []int64{195, testbed.UVMMajor} {
		c.Linux.Resources.Devices = append(c.Linux.Resources.Devices, specs.LinuxDeviceCgroup{Allow: true, Type: "c", Major: &major, Access: "rwm"})
	}
	c.Mounts = append(c.Mounts, specs.Mount{Destination: "/sys/fs/cgroup", Type: "cgroup", Source: "cgroup"},
		specs.Mount{Destination: "/run", Type: "tmpfs", Source: "tmpfs"}, specs.Mount{Destination: "/var/lib", Type: "tmpfs", Source: "tmpfs"})
	c.Volume(s.Dir, s.Dir).Volume("/run/deps", "/run/deps")

	command := c.Command("/lib/systemd/systemd", "--unit=test.target")
	runc := tool(command.Args[:3])
	inside = runc.with("exec", c.ID)
	s.Daemon(command, func() testbed.Result { return inside.run("systemctl", "is-active", "dbus.service") })
	s.Cleanup(func() { runc.run("kill", c.ID, "KILL").OK(s) })
	inside.run("sh", "-ec", `cp -a "$0"/dev/* /dev; for path in /proc/driver /proc/devices /sys/module; do mount --bind "$0$path" $path; done`, s.host.Root).OK(s)
	return inside, root
}

// acrossReload returns whether a running container can open its GPU, and
// another, before and after systemd reloads.
func (s *scene) acrossReload(inside, exec tool) string {
	look := func() string {
		return strings.ReplaceAll(exec.run("probe", "make", "195:0", "195:1", "511:0", "1:3").OK(s), "\n", " ")
	}
	before := look()
	inside.run("systemctl", "daemon-reload").OK(s)
	inside.run("systemctl", "show", "--property", "NFailedUnits").OK(s) // systemd answers once it has applied the rules
	return before + "; " + look()
}

const (
	hasGPU   = "allowed denied allowed allowed"
	keepsGPU = hasGPU + "; " + hasGPU
)

func TestEngineSystemdReloadWithPlainRuntimes(t *testing.T) {
	t.Parallel()
	for _, runtime := range []string{"runc", "crun"} {
		t.Run(runtime, func(t *testing.T) {
			s := sceneOn(t, runtime, testbed.V2)
			inside, root := s.bootSystemd()
			root.Link("/usr/local/sbin/"+runtime, testbed.Find(s, s.runtime))
			root.Link("/usr/bin/gpu-hook-"+runtime, "gpu-hook")
			start := func(program string, c *testbed.Container) tool {
				c.Linux.CgroupsPath = "system.slice:test:" + c.ID
				c.Command("sleep", "600")
				run := inside.with(program, "--systemd-cgroup")
				inside.run("sh", "-c", `"$0" --systemd-cgroup run --detach --bundle "$1" "$2" </dev/null >/run/log 2>&1 || { cat /run/log; exit 1; }`, program, c.Bundle.Root, c.ID).OK(s)
				return run.with("exec", c.ID)
			}
			ask := func() *testbed.Container { return s.Container(testbed.Host{}, s.image).Ask("1") }

			// First the failure itself, with systemd hidden from the hook.
			blind := ask()
			*blind.Prestart() = []specs.Hook{{Path: "/usr/bin/unshare", Args: []string{
				"unshare", "--mount", "sh", "-c", "mount -t tmpfs none /run/systemd && exec gpu-hook prestart",
			}}}
			if got := s.acrossReload(inside, start(runtime, blind)); !strings.HasSuffix(got, "; denied denied denied allowed") {
				t.Errorf("the known failure does not show: %s", got)
			}
			s.want(s.acrossReload(inside, start(runtime, ask())), keepsGPU)
			s.want(s.acrossReload(inside, start("gpu-hook-"+runtime, ask().WithoutHook())), keepsGPU)
			s.want(s.acrossReload(inside, start(runtime, withNode(ask(), 0))), keepsGPU)

			// With no filter, systemd must not be made to start one.
			privileged := ask()
			privileged.Linux.Resources.Devices = []specs.LinuxDeviceCgroup{{Allow: true, Access: "rwm"}}
			s.want(s.acrossReload(inside, start(runtime, privileged)), "allowed allowed allowed allowed; allowed allowed allowed allowed")
		})
	}
}

func TestEngineSystemdReloadWithDocker(t *testing.T) {
	s := sceneOn(t, "runc", testbed.V2)
	testbed.Find(s, "dockerd")
	inside, _ := s.bootSystemd()
	inside.run("gpu-hook", "install", "docker").OK(s)
	inside.run("systemd-run", "--property", "Delegate=yes", "dockerd", "--bridge=none", "--iptables=false", "--ip-masq=false", "--ip-forward=false",
		"--storage-driver", "vfs", "--exec-opt", "native.cgroupdriver=systemd").OK(s)
	docker := inside.with("docker")
	s.Eventually(func() testbed.Result { return docker.run("info") })
	docker.run("import", s.Tar(s.image), "image").OK(s)
	for _, flags := range [][]string{{"--gpus", "device=1"}, {"--runtime", "gpu-hook", "--env", "NVIDIA_VISIBLE_DEVICES=1"}} {
		id := docker.with("run", "--detach", "--network", "none").with(flags...).run("image", "sleep", "600").OK(s)
		s.want(s.acrossReload(inside, docker.with("exec", id)), keepsGPU)
	}
}

func TestEngineSystemdReloadWithPodman(t *testing.T) {
	s := sceneOn(t, "runc", testbed.V2)
	testbed.Find(s, "podman")
	inside, _ := s.bootSystemd()
	inside.run("gpu-hook", "install", "podman", "--force").OK(s)
	podman := inside.with("podman", "--storage-driver", "vfs")
	podman.run("import", s.Tar(s.image), "image").OK(s)
	for _, runtime := range []string{"runc", s.Unpacked("new-crun").Path("bin/crun")} {
		for _, request := range []string{annotation + "1", "--device=nvidia.com/gpu=1"} {
			id := podman.run("--runtime", runtime, "run", "--detach", "--log-driver", "none", "--cap-add", "MKNOD", request, "image", "sleep", "600").OK(s)
			s.want(s.acrossReload(inside, podman.with("--runtime", runtime, "exec", id)), keepsGPU)
		}
	}
}

func TestEngineSystemdRunsTheShippedUnits(t *testing.T) {
	s := sceneOn(t, "runc", testbed.V2)
	inside, root := s.bootSystemd()
	root.Copy(testbed.Repository(s)+"/systemd/gpu-hook-link@.service", "/etc/systemd/system/gpu-hook-link@.service")
	inside.run("gpu-hook", "install", "containerd").OK(s)
	inside.run("sh", "-ec", `rm -r /etc/cdi /dev/nvidia*; systemctl daemon-reload
		systemctl start gpu-hook-prepare gpu-hook-cdi "gpu-hook-link@$(systemd-escape --path /opt/eessi-test/nvidia)"
		gpu-hook link --check /opt/eessi-test/nvidia; grep -q nvidia2 /etc/cdi/gpu-hook-nvidia.json`).OK(s)
}
