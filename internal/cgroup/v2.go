package cgroup

import (
	"errors"
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/gpu-hook/gpu-hook/internal/plan"
)

// extendFilters changes every filter on the cgroup, because each can deny.
func extendFilters(folder string, devices []plan.Device) error {
	group, err := unix.Open(folder, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return fmt.Errorf("open %q: %w", folder, err)
	}
	defer unix.Close(group)
	ids, flags, err := queryFilters(group)
	if err != nil {
		return err
	}
	for _, id := range ids {
		if err := extendFilter(group, id, flags, devices); err != nil {
			return fmt.Errorf("extend device filter %d of %q: %w", id, folder, err)
		}
	}
	return nil
}

func extendFilter(group int, id, flags uint32, devices []plan.Device) error {
	old, err := openFilter(id)
	if err != nil {
		return err
	}
	defer unix.Close(old)
	original, err := readCode(old)
	if err != nil {
		return err
	}
	extended, err := loadFilter(append(prologue(devices), original...))
	if err != nil {
		return err
	}
	defer unix.Close(extended)
	return swap(attachment{group: uint32(group), program: uint32(extended), attachType: unix.BPF_CGROUP_DEVICE, flags: flags}, uint32(old))
}

// swap never leaves the cgroup more open than the extended filter makes it.
func swap(extended attachment, old uint32) error {
	if extended.flags&unix.BPF_F_ALLOW_MULTI == 0 {
		// The cgroup takes one filter, so attaching replaces it.
		_, err := bpf(unix.BPF_PROG_ATTACH, &extended)
		return err
	}
	replacing := extended
	replacing.flags, replacing.replaces = extended.flags|unix.BPF_F_REPLACE, old
	if _, err := bpf(unix.BPF_PROG_ATTACH, &replacing); !errors.Is(err, unix.EINVAL) {
		return err
	}
	// Linux before 5.6 cannot replace. While both are attached, both must allow.
	if _, err := bpf(unix.BPF_PROG_ATTACH, &extended); err != nil {
		return err
	}
	_, err := bpf(unix.BPF_PROG_DETACH, &attachment{group: extended.group, program: old, attachType: extended.attachType})
	return err
}
