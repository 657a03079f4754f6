package testbed

import (
	"errors"
	"os"
	"os/exec"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

// Node makes the bed a machine of its own for daemons: the host is booted,
// gpu-hook is in /usr/bin, and /etc, /var, the network and the cgroups are
// private. So the engines run on their default paths, as `install` leaves them.
func (b *Bed) Node(h Host) (root Tree) {
	root = Tree{b, "/"}
	b.Boot(h)
	b.Overlay("/etc", "/etc")
	for _, folder := range []string{"/var/lib", "/var/log", "/var/tmp", "/var/spool", "/var/cache", "/dev/shm"} {
		b.Mount("tmpfs", folder, "tmpfs", 0, "")
	}
	b.Overlay("/opt", "/opt") // containerd makes a folder there
	root.Remove("/etc/docker", "/etc/cdi", "/etc/gpu-hook", "/etc/containers/containers.conf", "/usr/share/containers/oci/hooks.d")
	root.Copy(b.Hook, "/usr/bin/gpu-hook")

	Must(b, unix.Unshare(unix.CLONE_NEWNET|unix.CLONE_NEWUTS))
	Must(b, unix.Sethostname([]byte("localhost")))
	Run(Find(b, "ip"), "link", "set", "lo", "up").OK(b)
	// With 127.0.0.1 alone, getaddrinfo tells Slurm that there is no IPv4.
	Run(Find(b, "ip"), "address", "add", "127.0.0.2/8", "dev", "lo").OK(b)
	b.enterCgroupNamespace()
	return root
}

// enterCgroupNamespace makes the bed's child cgroup the top of each v1 hierarchy.
func (b *Bed) enterCgroupNamespace() {
	Need(b, b.view == V1, "the v1 view, in which one thread can move")
	// The way back is a detached copy, because runc would find one that is mounted.
	copied, err := unix.OpenTree(unix.AT_FDCWD, cgroupRoot, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_RECURSIVE)
	Must(b, err)
	outer := Tree{b, "/proc/self/fd/" + strconv.Itoa(copied)}
	controllers, err := os.ReadDir(outer.Root)
	Must(b, err)
	moveTo := func(group string) {
		for _, controller := range controllers {
			Must(b, os.WriteFile(outer.Path(controller.Name()+group+"/tasks"), []byte(strconv.Itoa(unix.Gettid())), 0))
		}
	}
	for _, controller := range controllers {
		outer.Mkdir(controller.Name() + b.Cgroup)
	}
	if _, err := os.Stat(outer.Path("cpuset")); err == nil {
		for _, file := range []string{"/cpuset.cpus", "/cpuset.mems"} {
			Must(b, os.WriteFile(outer.Path("cpuset"+b.Cgroup+file), []byte(outer.Read("cpuset"+file)), 0))
		}
	}
	moveTo(b.Cgroup)
	b.Cleanup(func() {
		moveTo("")
		Must(b, errors.Join(unix.MoveMount(copied, "", unix.AT_FDCWD, cgroupRoot, unix.MOVE_MOUNT_F_EMPTY_PATH), unix.Close(copied)))
	})
	Must(b, unix.Unshare(unix.CLONE_NEWCGROUP))
	b.mountV1()
}

// Daemon starts a program, waits until ready says so, and stops it with the bed.
func (b *Bed) Daemon(command *exec.Cmd, ready func() Result) {
	b.Helper()
	logs := b.Tree("daemon")
	log, err := os.Create(logs.Path("log"))
	Must(b, err)
	defer log.Close()
	command.Stdout, command.Stderr = log, log
	Must(b, command.Start())
	ended := make(chan struct{}, 1)
	go func() {
		_ = command.Wait() // its log says why
		ended <- struct{}{}
	}()
	b.Cleanup(func() {
		_ = command.Process.Signal(unix.SIGTERM) // it may have ended
		select {
		case <-ended:
		case <-time.After(30 * time.Second):
			_ = command.Process.Kill()
			<-ended
		}
	})
	if result := poll(ready, func() bool { return len(ended) > 0 }); result.Err != nil {
		b.Fatalf("%s did not become ready: %v %s\n%s", command.Path, result.Err, result.Stderr, logs.Read("log"))
	}
}

// Eventually repeats a step until it succeeds.
func (b *Bed) Eventually(step func() Result) {
	b.Helper()
	poll(step, func() bool { return false }).OK(b)
}

func poll(step func() Result, giveUp func() bool) Result {
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(50 * time.Millisecond) {
		if result := step(); result.Err == nil || giveUp() || time.Now().After(deadline) {
			return result
		}
	}
}

// UserID is that of the unprivileged user whom AddUser makes.
const UserID = 61234

// AddUser gives a Node a user with a home and subordinate IDs. It returns the
// words that run a command as that user.
func (b *Bed) AddUser() (as []string) {
	root, id := Tree{b, "/"}, strconv.Itoa(UserID)
	home, runtime := b.Tree("home").Root, root.Mkdir("/run/user/"+id)
	Must(b, errors.Join(os.Chown(home, UserID, UserID), os.Chown(runtime, UserID, UserID), os.Chmod("/var/tmp", 0o777|os.ModeSticky)))
	root.Write("/etc/passwd", root.Read("/etc/passwd")+"tester:x:"+id+":"+id+"::"+home+":/bin/sh\n")
	root.Write("/etc/group", root.Read("/etc/group")+"tester:x:"+id+":\n")
	root.Write("/etc/subuid", "tester:300000:65536\n")
	root.Write("/etc/subgid", "tester:300000:65536\n")
	return []string{"setpriv", "--reuid", id, "--regid", id, "--clear-groups", "env", "-i", "-C", home,
		"HOME=" + home, "USER=tester", "XDG_RUNTIME_DIR=" + runtime, "PATH=/usr/local/bin:/usr/bin:/usr/sbin:/bin:/sbin"}
}
