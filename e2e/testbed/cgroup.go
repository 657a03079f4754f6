package testbed

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"
)

// View is the kind of cgroup file system that a bed shows to the runtimes.
type View string

// The views. A hybrid machine can show either.
const (
	V1 View = "v1"
	V2 View = "v2"
)

const cgroupRoot = "/sys/fs/cgroup"

// NativeView is the view in which the machine's own runtimes work.
func NativeView() View {
	if _, err := os.Stat(cgroupRoot + "/cgroup.controllers"); err == nil {
		return V2
	}
	return V1
}

func (b *Bed) mountCgroups() {
	unified, err := mountinfo.GetMounts(mountinfo.FSTypeFilter("cgroup2"))
	Must(b, err)
	switch {
	case b.view == V2 && NativeView() == V1:
		// A bind, because a new mount of cgroup2 would reset the machine's options.
		Need(b, len(unified) > 0, "a mounted cgroup2 file system")
		kept := b.Tree("cgroup2").Root
		b.Mount(unified[0].Mountpoint, kept, "", unix.MS_BIND, "")
		Must(b, unix.Unmount(cgroupRoot, unix.MNT_DETACH))
		b.Mount(kept, cgroupRoot, "", unix.MS_MOVE, "")
	case b.view == V1:
		b.mountV1()
	}
	b.Cleanup(b.removeCgroups)
}

func (b *Bed) mountV1() {
	// Without the unified hierarchy, which crun refuses beside v1.
	Must(b, unix.Unmount(cgroupRoot, unix.MNT_DETACH))
	b.Mount("tmpfs", cgroupRoot, "tmpfs", 0, "mode=755")
	for _, controller := range []string{"devices", "freezer", "pids", "cpu", "cpuacct", "cpuset", "blkio"} {
		folder := Tree{b, cgroupRoot}.Mkdir(controller)
		if unix.Mount("cgroup", folder, "cgroup", 0, controller) != nil {
			Need(b, controller != "devices", "a kernel with the v1 devices controller")
			Must(b, os.Remove(folder))
		}
	}
}

// CgroupFolder is where the device rules of a cgroup are.
func (b *Bed) CgroupFolder(group string) string {
	if b.view == V1 {
		return cgroupRoot + "/devices" + group
	}
	return cgroupRoot + group
}

func (b *Bed) removeCgroups() {
	tops, _ := filepath.Glob(cgroupRoot + "/*" + b.Cgroup)
	var groups []string
	for _, top := range append(tops, cgroupRoot+b.Cgroup) {
		// Podman makes plain folders for the controllers that the view lacks.
		if s := new(unix.Statfs_t); unix.Statfs(top, s) != nil || s.Type == unix.TMPFS_MAGIC {
			continue
		}
		_ = filepath.WalkDir(top, func(group string, entry fs.DirEntry, err error) error {
			if err == nil && entry.IsDir() {
				groups = append(groups, group)
			}
			return nil
		})
	}
	for _, group := range slices.Backward(groups) {
		// A process that has been reaped can stay in its cgroup for a moment.
		err := unix.Rmdir(group)
		for tries := 0; errors.Is(err, unix.EBUSY) && tries < 500; tries++ {
			time.Sleep(10 * time.Millisecond)
			err = unix.Rmdir(group)
		}
		if err != nil && !errors.Is(err, unix.ENOENT) {
			b.Fatalf("remove %s: %v", group, err)
		}
	}
}
