//go:build engines

package e2e

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/gpu-hook/gpu-hook/e2e/testbed"
)

const containerLabel = "u:r:container_file:s0:c0"

// selinuxPolicy names the labels, and allows what it does not define.
const selinuxPolicy = `(handleunknown allow) (mls true)
(class process (transition dyntransition)) (class file (read)) (classorder (process file))
(sensitivity s0) (sensitivityorder (s0)) (category c0) (categoryorder (c0)) (sensitivitycategory s0 (c0))
(user u) (role r) (role object_r) (type host) (type container_file)
(userrole u r) (userrole u object_r) (roletype r host) (roletype r container_file) (userlevel u (s0)) (userrange u ((s0) (s0 (c0))))
(context usual (u r host ((s0) (s0))))
(sid kernel) (sid security) (sid unlabeled) (sid fs) (sid file) (sidorder (kernel security unlabeled fs file))
(sidcontext kernel usual) (sidcontext security usual) (sidcontext unlabeled usual) (sidcontext file usual)
(fsuse trans tmpfs usual) (fsuse task pipefs usual) (genfscon proc / usual)
(allow host self (process (transition))) (allow host self (file (read))) (allow host container_file (file (read)))
(boolean container_use_devices false)
`

// The machine's own kernel need not have SELinux, so this boots Debian's.
func TestEngineSELinuxLabels(t *testing.T) {
	s := newScene(t)
	machine := s.SmallImage()
	machine.AddPrograms("runc", "mount", "mkdir", "cp", "switch_root")
	machine.Write("/policy.cil", selinuxPolicy)
	testbed.Run(testbed.Find(s, "secilc"), "-o", machine.Path("/policy"), "-f", "/dev/null", machine.Path("/policy.cil")).OK(s)

	c := s.gpu()
	c.Linux.MountLabel = containerLabel
	c.Command("sh", "-c", "cuda-app; stat -c '%n %C' /etc/ld.so.cache /etc/ld.so.conf.d/00* /usr/bin/nvidia-smi /etc/OpenCL "+folder+" "+folder+"/libcuda.so /bin/sh")
	for _, tree := range []string{s.Hook, s.host.Root, s.image.Root, c.Bundle.Root} {
		machine.Mkdir(filepath.Dir(tree))
		testbed.Run("cp", "-a", tree, machine.Path(tree)).OK(s)
	}
	// runc cannot leave the kernel's first root, so everything moves to a tmpfs.
	machine.Write("/init", `#!/bin/sh -e
export PATH=/usr/bin
mount -t sysfs none /sys; mount -t selinuxfs none /sys/fs/selinux; cat /policy >/sys/fs/selinux/load
mkdir /new; mount -t tmpfs none /new; cp -dR --preserve=mode /usr /bin /sbin /lib /lib64 /etc /tmp /run.sh /new; mkdir /new/proc /new/sys /new/dev /new/run
exec switch_root /new /run.sh
`)
	machine.Write("/run.sh", `#!/bin/sh
mount -t proc none /proc; mount -t devtmpfs none /dev; mount -t cgroup2 none /sys/fs/cgroup
runc run --bundle `+c.Bundle.Root+` test </dev/null 2>&1 | cat
echo 1 >/sys/fs/selinux/enforce; mkdir `+s.host.Path("/sys/fs")+`; mount --rbind /sys/fs `+s.host.Path("/sys/fs")+`
`+s.Hook+` doctor --host-root `+s.host.Root+`
`)
	archive := s.Tree("initramfs").Path("image")
	testbed.Run("sh", "-c", `cd "$0" && find . | "$2" --quiet -o -H newc >"$1"`, machine.Root, archive, testbed.Find(s, "cpio")).OK(s)
	kernels, _ := filepath.Glob(s.Unpacked("kernel").Path("boot/vmlinuz*"))
	console := testbed.Run(testbed.Find(s, "qemu-system-x86_64"), "-accel", "tcg", "-m", "1024", "-nographic", "-nic", "none", "-no-reboot",
		"-kernel", kernels[0], "-initrd", archive, "-append", "console=ttyS0 quiet panic=-1 security=selinux selinux=1 enforcing=0 audit=0").OK(s)

	console = strings.ReplaceAll(console, "\r", "")
	s.contains(console, sees("3"), "/bin/sh u:object_r:host:s0\n", "setsebool -P container_use_devices on")
	for _, file := range []string{"/etc/ld.so.cache", "00-gpu-hook.conf", "/usr/bin/nvidia-smi", "/etc/OpenCL", folder, "/libcuda.so"} {
		s.contains(console, file+" "+containerLabel+"\n")
	}
}
