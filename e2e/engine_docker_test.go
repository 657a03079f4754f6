//go:build engines

package e2e

import (
	"strings"
	"testing"

	"github.com/gpu-hook/gpu-hook/e2e/testbed"
)

// docker starts Debian's old daemon, or the current one, with the scene's image.
func (n *node) docker(current bool, variables ...string) tool {
	path := "PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
	client, flags := "/usr/bin/docker", []string{"--bridge=none", "--iptables=false", "--ip-masq=false", "--ip-forward=false", "--storage-driver", "vfs"}
	testbed.Find(n, "dockerd")
	if current {
		newer := n.Unpacked("new-docker")
		path = "PATH=" + newer.Path("usr/sbin") + ":" + newer.Path("usr/bin") + ":" + path[len("PATH="):]
		client, flags = newer.Path("usr/bin/docker"), append(flags, "--ip6tables=false")
	}
	docker := tool{"env", "-i", "HOME=" + n.Tree("home").Root, path}.with(variables...)
	daemon := docker.with("dockerd").with(flags...)
	docker = docker.with(client)
	n.Daemon(testbed.Command(daemon[0], daemon[1:]...), func() testbed.Result { return docker.run("info") })
	docker.run("import", n.Tar(n.image), "image").OK(n)
	return docker
}

func onEachDocker(t *testing.T, test func(n *node, current bool)) {
	t.Parallel()
	for name, current := range map[string]bool{"old": false, "current": true} {
		t.Run(name, func(t *testing.T) { test(newNode(t), current) })
	}
}

func TestEngineDocker(t *testing.T) {
	onEachDocker(t, func(n *node, current bool) {
		n.contains(gpuHook.run("install", "docker").OK(n), "systemctl restart docker")
		docker := n.docker(current)
		run := docker.with("run", "--rm", "--network", "none")
		const variable = "--env=NVIDIA_VISIBLE_DEVICES="

		n.want(run.run("--gpus", "all", "image", "cuda-app").OK(n), sees("3"))
		n.want(run.run("--gpus", `"device=1,2"`, variable+"all", "image", "probe", "make", "195:0", "195:1", "195:2").OK(n), "allowed", "allowed", "denied")
		n.want(run.run("--gpus", "device="+testbed.UUID(2), "--read-only", "--user", "1000", "image", "cuda-app").OK(n), sees("1"))
		n.want(run.run("--gpus", `all,"capabilities=utility"`, "image", "probe", "load", "libcuda.so.1", "libnvidia-ml.so.1").OK(n), "absent", version)
		n.want(run.run(variable+"all", "image", "probe", "load", "libcuda.so.1").OK(n), "absent")
		n.contains(run.run("--gpus", "device=7", "image", "true").Stderr, "unknown GPU")

		wrapped := run.with("--runtime", "gpu-hook")
		n.want(wrapped.run(variable+"0", "--init", "image", "cuda-app").OK(n), sees("1"))
		n.want(wrapped.run("image", "probe", "load", "libcuda.so.1").OK(n), "absent")
		n.contains(wrapped.run(variable+"7", "image", "true").Stderr, "unknown GPU")
		n.injectedOnce(wrapped.run("--gpus", "all", "image", "cat", "/proc/self/mountinfo").OK(n))
		if current {
			n.want(run.run("--device", "nvidia.com/gpu=2", variable+"all", "image", "cuda-app").OK(n), sees("1"))
		}

		docker.run("run", "--detach", "--name", "job", "--network", "none", "--gpus", "2", "image", "sleep", "600").OK(n)
		n.Cleanup(func() { docker.run("rm", "--force", "job").OK(n) })
		n.want(docker.run("exec", "job", "cuda-app").OK(n), sees("2"))
		testbed.Host{Tree: n.root}.InstallLibraries(testbed.SystemFolder, laterVersion)
		testbed.Host{Tree: n.root}.LoadModule(laterVersion)
		docker.run("restart", "-t", "0", "job").OK(n)
		n.want(docker.run("exec", "job", "sh", "-c", "cuda-app; probe load libcuda.so.1").OK(n), sees("2"), laterVersion)

		docker.run("commit", "job", "saved").OK(n)
		n.want(run.run("saved", "sh", "-c", "ls -A "+folder+"; probe load libcuda.so.1").OK(n), "absent")
		n.want(run.run("--gpus", "all", "saved", "cuda-app").OK(n), sees("3"))
	})
}

func (n *node) injectedOnce(mounts string) {
	n.t.Helper()
	if got := strings.Count(mounts, " "+folder+" "); got != 1 {
		n.t.Errorf("the driver folder is mounted %d times", got)
	}
}

func TestEngineDockerCompose(t *testing.T) {
	n := newNode(t)
	gpuHook.run("install", "docker").OK(n)
	docker := n.docker(true)
	n.addDockerPlugins()
	project := n.Tree("project")
	project.Write("compose.yaml", `services:
  app:
    image: image
    network_mode: none
    command: cuda-app
    deploy: {resources: {reservations: {devices: [{driver: nvidia, count: 2, capabilities: [gpu]}]}}}
`)
	n.want(docker.run("compose", "--project-directory", project.Root, "run", "--rm", "-T", "app").OK(n), sees("2"))
}

func (n *node) addDockerPlugins() {
	for _, name := range []string{"docker-compose", "docker-buildx"} {
		found := testbed.Run("find", n.Unpacked("docker-plugins").Root+"/", "-type", "f", "-name", name).OK(n)
		n.root.Link("/usr/local/lib/docker/cli-plugins/"+name, strings.Fields(found)[0])
	}
}

// The script stands for NVIDIA's hook, whose own libnvidia-container needs a real GPU.
func TestEngineDockerBesideNVIDIAsHook(t *testing.T) {
	n := newNode(t)
	const theirs = "#!/bin/sh\necho called >>/run/nvidia-calls\n"
	n.root.Write("/usr/bin/nvidia-container-runtime-hook", theirs)
	n.contains(gpuHook.run("install", "docker", "--default").OK(n), "stays theirs")
	run := n.docker(false).with("run", "--rm", "--network", "none", "--gpus", "all")

	n.injectedOnce(run.run("image", "cat", "/proc/self/mountinfo").OK(n))
	n.want(run.run("--runtime", "runc", "image", "probe", "load", "libcuda.so.1").OK(n), "absent")
	n.want(n.root.Read("/run/nvidia-calls")+n.root.Read("/usr/bin/nvidia-container-runtime-hook"), "called", theirs)
}

func TestEngineDockerBuild(t *testing.T) {
	onEachDocker(t, func(n *node, current bool) {
		n.removeDriver()
		n.image = n.compilerImage()
		gpuHook.run("install", "docker", "--default").OK(n)
		// The old Docker has the legacy builder. The current one has BuildKit, for which
		// systemd would set this.
		_, variable, _ := strings.Cut(strings.TrimSpace(n.root.Read("/etc/systemd/system/docker.service.d/gpu-hook.conf")), "Environment=")
		n.addDockerPlugins()
		docker := n.docker(current, variable)
		docker.run("build", "--network", "none", "-t", "built", n.buildContext("image")).OK(n)
		n.checkBuilt(docker.with("run", "--rm", "--network", "none", "built"))
	})
}
