//go:build engines

package e2e

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/gpu-hook/gpu-hook/e2e/testbed"
)

// sandboxScript reports the choices, Triton's view, and a library that only the image's cache leads to.
const sandboxScript = `sh -c 'cuda-app; nvidia-smi; probe load libcuda.so.1 libnvidia-ml.so.1 libown.so.1; /sbin/ldconfig -p'`

// forSandboxes runs a test on an image with a stub first, and on one with a compat library too.
func forSandboxes(t *testing.T, test func(n *node, user tool) (outputs []string)) {
	t.Parallel()
	for name, libcuda := range map[string]string{"a stub": version, "a compat library": "compat 595.1"} {
		t.Run(name, func(t *testing.T) {
			n := newNode(t)
			n.image.AddLibrary("/usr/local/lib/libown.so.1", library("libown.so.1", "the image's"))
			n.image.AddLibrary("/stubs/libcuda.so", library("libcuda.so.1", "stub"))
			if libcuda != version {
				n.image.AddCompat(compat, "595.1", "13.2", "580")
				n.image.Remove(compat+"/libnvidia-ml.so.1", compat+"/libnvidia-ml.so.595.1")
			}
			n.image.Ldconfig()
			defer n.unchanged(n.image)()
			for _, output := range test(n, tool(n.AddUser()).with("sh", "-ec")) {
				n.contains(output, sees("3")+"\nsimulated nvidia-smi", "\n"+libcuda+"\n"+version+"\nthe image's\n",
					"\tlibcuda.so.1 (libc6,x86-64) => /", "\tlibcuda.so (libc6,x86-64) => /", "\tlibown.so.1 (libc6,x86-64) => /usr/local/lib/libown.so.1")
			}
		})
	}
}

func TestEngineApptainer(t *testing.T) {
	forSandboxes(t, func(n *node, user tool) (outputs []string) {
		// conda's build knows its own prefix, which the user may not be able to reach.
		prefix := testbed.Repository(n) + "/.deps/apptainer"
		for folder := prefix; folder != "/"; folder = filepath.Dir(folder) {
			if info, err := os.Stat(folder); err == nil && info.Mode()&0o001 == 0 {
				n.Mount("tmpfs", folder, "tmpfs", 0, "mode=755")
				n.root.Link(prefix, n.Unpacked("apptainer").Root)
			}
		}
		apptainer := prefix + "/bin/apptainer "
		user.run(apptainer + "build --sandbox built " + n.image.Root + "; echo export LD_LIBRARY_PATH=/stubs >built/.singularity.d/env/90-environment.sh").OK(n)

		n.contains(user.run(apptainer+"exec --contain built probe open /dev/nvidia0").OK(n), "absent")
		const twice = `eval "$(gpu-hook env apptainer)"; eval "$(gpu-hook env apptainer)"; `
		for _, target := range []string{"built", "--contain built", "--containall built", n.image.Root} {
			result := user.run(twice + apptainer + "exec " + target + " " + sandboxScript)
			n.lacks(result.Stderr, "gpu-hook", "nvidia")
			outputs = append(outputs, result.OK(n))
		}
		n.want(user.run(twice+apptainer+"exec --env KEPT=yes "+n.image.Root+` sh -c 'echo $KEPT'`).OK(n), "yes")
		n.want(user.run(`eval "$(gpu-hook env apptainer --devices 1)"; `+apptainer+"exec --contain built cuda-app").OK(n), sees("1"))
		return outputs
	})
}

func TestEngineBubblewrap(t *testing.T) {
	forSandboxes(t, func(n *node, user tool) []string {
		testbed.Find(n, "bwrap")
		bwrap := func(root, command string) string {
			return user.run(`export LD_LIBRARY_PATH=/stubs; eval "$(gpu-hook env bwrap --rootfs ` + root + `)"
				bwrap --ro-bind ` + root + ` / --dev /dev --proc /proc --chdir / --args 9 ` + command + ` 9<"$GPU_HOOK_BWRAP"`).OK(n)
		}
		n.contains(bwrap("/", "nvidia-smi"), "3 GPUs")
		return []string{bwrap(n.image.Root, sandboxScript)}
	})
}

const slurmConfig = `ClusterName=test
SlurmctldHost=localhost
SlurmUser=root
StateSaveLocation=/var/spool/slurmctld
SlurmdSpoolDir=/var/spool/slurmd
ProctrackType=proctrack/cgroup
TaskPlugin=task/cgroup
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
MpiDefault=none
PropagateResourceLimits=NONE
GresTypes=gpu
NodeName=localhost NodeAddr=127.0.0.1 CPUs=2 Gres=gpu:3
PartitionName=all Nodes=ALL Default=YES
`

func TestEngineSlurm(t *testing.T) {
	n := newNode(t)
	n.root.Remove("/etc/slurm", "/etc/munge")
	for name, text := range map[string]string{
		"slurm.conf": slurmConfig, "cgroup.conf": "CgroupPlugin=cgroup/v1\nConstrainDevices=yes\n", "gres.conf": "Name=gpu File=/dev/nvidia[0-2]\n",
	} {
		n.root.Write("/etc/slurm/"+name, text)
	}
	n.root.Write("/etc/munge/munge.key", "a key that only this test's own network can use")
	testbed.Must(n, os.Chmod("/etc/munge/munge.key", 0o600))
	for _, folder := range []string{"/run/munge", "/var/lib/munge", "/var/log/munge", "/var/spool/slurmctld", "/var/spool/slurmd"} {
		n.root.Mkdir(folder)
	}
	start := func(ready string, daemon ...string) {
		n.Daemon(testbed.Command(testbed.Find(n, daemon[0]), daemon[1:]...), func() testbed.Result { return testbed.Run("sh", "-c", ready) })
	}
	start("munge -n", "munged", "--foreground", "--force")
	start("scontrol ping | grep -q UP", "slurmctld", "-D")
	start("sinfo -h -o %T | grep -qx idle", "slurmd", "-D")

	// The container's cgroup is outside the job's, so only the hook keeps it to the job's GPU.
	inJob := func(gpus, request string) testbed.Result {
		command := n.Container(testbed.Host{}, n.image).Ask(request).Command("probe", "make", "195:0", "195:1", "195:2")
		return tool{"srun", "--chdir", "/", "--gres", "gpu:" + gpus}.run(command.Args...)
	}
	n.want(inJob("1", "all").OK(n), "allowed", "denied", "denied")
	n.want(inJob("2", "all").OK(n), "allowed", "allowed", "denied")
	n.want(inJob("2", "1").OK(n), "denied", "allowed", "denied")
	n.contains(inJob("1", testbed.UUID(2)).Stderr, "device cgroup denies it")
}
