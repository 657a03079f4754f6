// Package testbed runs real containers for the tests, the demo and the
// benchmark. All that it makes lives in a private mount namespace and a child
// cgroup, and goes when they do.
package testbed

import (
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"sync"

	"golang.org/x/sys/unix"
)

// T is the part of testing.T that the demo and the benchmark have too.
type T interface {
	Helper()
	Cleanup(func())
	Fatalf(format string, args ...any)
	Skipf(format string, args ...any)
}

// The main thread stands for the process in /proc/self, so no bed may take it.
func init() { runtime.LockOSThread() }

// Bed is one goroutine's private view of the machine. Other goroutines do not
// share it, so each subtest needs its own.
type Bed struct {
	T
	// Dir is a tmpfs for scratch files.
	Dir string
	// Hook is a copy of the program under test that any user can run.
	Hook string
	// Cgroup is the child cgroup that holds the bed's containers.
	Cgroup string
	view   View
	serial int
}

// New moves the calling goroutine into a new mount namespace for good.
func New(t T, view View) *Bed {
	t.Helper()
	Need(t, os.Geteuid() == 0, "root, to make containers")
	hook := Built(t, "gpu-hook")
	dir, err := os.MkdirTemp("", "gpu-hook-")
	Must(t, err)
	t.Cleanup(func() {
		_ = unix.Unmount(dir, unix.MNT_DETACH) // absent if New failed early
		Must(t, os.Remove(dir))
	})
	b := &Bed{T: t, Dir: dir, Hook: dir + "/gpu-hook", Cgroup: "/" + filepath.Base(dir), view: view}

	runtime.LockOSThread()
	Must(t, unix.Unshare(unix.CLONE_NEWNS))
	unix.Umask(0o022)
	b.Mount("", "/", "", unix.MS_PRIVATE|unix.MS_REC, "")
	b.Mount("tmpfs", dir, "tmpfs", 0, "mode=755")
	b.Mount("tmpfs", "/run", "tmpfs", 0, "mode=755")
	if _, err := os.Stat(Repository(t) + "/.deps"); err == nil {
		b.Mount(Repository(t)+"/.deps", Tree{t, deps}.Mkdir("."), "", unix.MS_BIND, "")
	}
	b.privateDev()
	b.mountCgroups()
	Tree{t, dir}.Copy(hook, "gpu-hook")
	return b
}

// deps is where a bed shows the checkout's .deps, to any user.
const deps = "/run/deps"

// Unpacked returns a tree that scripts/deps has fetched.
func (b *Bed) Unpacked(name string) Tree {
	b.Helper()
	_, err := os.Stat(deps + "/" + name)
	Need(b, err == nil, ".deps/"+name+"; run `make deps`")
	return Tree{b, deps + "/" + name}
}

// privateDev copies /dev without its log socket, so that tests may add nodes
// and nothing reaches the machine's journal.
func (b *Bed) privateDev() {
	dev := b.Tree("dev")
	b.Mount("tmpfs", dev.Root, "tmpfs", 0, "mode=755")
	entries, err := os.ReadDir("/dev")
	Must(b, err)
	for _, entry := range entries {
		name := entry.Name()
		var s unix.Stat_t
		switch {
		case name == "log" || unix.Lstat("/dev/"+name, &s) != nil:
		case entry.IsDir():
			b.Mount("/dev/"+name, dev.Mkdir(name), "", unix.MS_BIND|unix.MS_REC, "")
		case entry.Type() == os.ModeSymlink:
			target, _ := os.Readlink("/dev/" + name)
			dev.Link(name, target)
		case entry.Type()&os.ModeDevice != 0:
			Must(b, unix.Mknod(dev.Path(name), s.Mode, int(s.Rdev)))
			Must(b, unix.Chmod(dev.Path(name), s.Mode&0o777))
		}
	}
	b.Mount(dev.Root, "/dev", "", unix.MS_MOVE, "")
}

// Mount is mount(2).
func (b *Bed) Mount(source, target, fsType string, flags uintptr, options string) {
	b.Helper()
	if err := unix.Mount(source, target, fsType, flags, options); err != nil {
		b.Fatalf("mount %s on %s (%s %s): %v", source, target, fsType, options, err)
	}
}

// keepUncovered is due before covering a part of these file systems. A user
// namespace may mount one only while an uncovered copy exists.
func (b *Bed) keepUncovered(fsTypes ...string) {
	for _, fsType := range fsTypes {
		b.Mount(fsType, b.Tree(fsType).Root, fsType, 0, "")
	}
}

// SeemBusy fixes the load that the hook sees, and so whether it takes a second thread.
func (b *Bed) SeemBusy(busy bool) {
	b.keepUncovered("proc")
	load := b.Tree("load")
	load.Write("now", map[bool]string{false: "0.00 0.00 0.00 0/9999 1\n", true: "0.00 0.00 0.00 9999/9999 1\n"}[busy])
	b.Mount(load.Path("now"), "/proc/loadavg", "", unix.MS_BIND, "")
}

// Go runs f on another thread that shares the bed's namespace.
func (b *Bed) Go(group *sync.WaitGroup, f func()) {
	namespace, err := os.Open("/proc/thread-self/ns/mnt")
	Must(b, err)
	group.Go(func() {
		defer namespace.Close()
		runtime.LockOSThread()
		if err := errors.Join(unix.Unshare(unix.CLONE_FS), unix.Setns(int(namespace.Fd()), unix.CLONE_NEWNS)); err != nil {
			panic(err)
		}
		f()
	})
}

// Must stops at an error in the set-up.
func Must(t T, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

// Need skips a test that cannot run here. In CI that is a failure.
func Need(t T, have bool, what string) {
	t.Helper()
	switch {
	case have:
	case os.Getenv("CI") != "":
		t.Fatalf("this needs %s", what)
	default:
		t.Skipf("this needs %s", what)
	}
}
