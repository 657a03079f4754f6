package e2e

import (
	"testing"

	"github.com/gpu-hook/gpu-hook/e2e/testbed"
)

// The hook file is used as shipped, so the simulated host takes the real paths.
func TestPodmanRunsTheShippedHookFile(t *testing.T) {
	s := newScene(t)
	s.Boot(s.host)
	machine, work := testbed.Tree{T: s, Root: "/"}, s.Tree("podman")
	machine.Copy(s.Hook, "/usr/bin/gpu-hook")
	s.Mount("tmpfs", "/dev/shm", "tmpfs", 0, "")
	s.Mount("tmpfs", "/var/lib", "tmpfs", 0, "")
	work.Write("containers.conf", "[containers]\npids_limit = 0\ndefault_ulimits = [\"nofile=1024:1024\", \"nproc=1024:1024\"]\n")
	podman := func(args ...string) testbed.Result {
		command := testbed.Command(testbed.Find(s, "podman"), append([]string{
			"--root", work.Path("storage"), "--runroot", work.Path("run"), "--storage-driver", "vfs", "--cgroup-manager", "cgroupfs",
			"--events-backend", "none", "--runtime", testbed.Find(s, "runc"), "--hooks-dir", testbed.Repository(s) + "/hooks.d",
		}, args...)...)
		command.Env = append(command.Environ(), "CONTAINERS_CONF="+work.Path("containers.conf"))
		return testbed.Finish(command)
	}
	testbed.Run("tar", "-C", s.image.Root, "-cf", work.Path("image.tar"), ".").OK(s)
	podman("import", "--change", "ENV NVIDIA_VISIBLE_DEVICES=all", work.Path("image.tar"), "image").OK(s)
	run := func(args ...string) testbed.Result {
		return podman(append([]string{"run", "--rm", "--network", "none", "--cgroup-parent", s.Cgroup}, args...)...)
	}

	s.want(run("--annotation", "gpu-hook.devices=all", "image", "cuda-app").OK(s), "CUDA sees 3 GPUs")
	s.contains(run("--annotation", "gpu-hook.devices=1", "--read-only", "image", "nvidia-smi").OK(s), "1 GPUs")
	// The image's own variable gets it nothing.
	s.want(run("image", "probe", "load", "libcuda.so.1").OK(s), "absent")
}
