package cgroup

import (
	"errors"
	"fmt"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/link"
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
	attached, err := link.QueryPrograms(link.QueryOptions{Target: group, Attach: ebpf.AttachCGroupDevice})
	if err != nil {
		return err
	}
	for _, filter := range attached.Programs {
		if err := extendFilter(group, filter.ID, devices); err != nil {
			return fmt.Errorf("extend device filter %d of %q: %w", filter.ID, folder, err)
		}
	}
	return nil
}

func extendFilter(group int, id ebpf.ProgramID, devices []plan.Device) error {
	old, err := ebpf.NewProgramFromID(id)
	if err != nil {
		return err
	}
	defer old.Close()
	info, err := old.Info()
	if err != nil {
		return err
	}
	code, err := info.Instructions()
	if err != nil {
		return err
	}
	spec := &ebpf.ProgramSpec{Type: ebpf.CGroupDevice, Instructions: append(prologue(devices), code...), License: "Apache"}
	extended, err := ebpf.NewProgram(spec)
	if errors.Is(err, unix.EPERM) {
		// Before Linux 5.11 programs count against this limit.
		_ = unix.Setrlimit(unix.RLIMIT_MEMLOCK, &unix.Rlimit{Cur: unix.RLIM_INFINITY, Max: unix.RLIM_INFINITY})
		extended, err = ebpf.NewProgram(spec)
	}
	if err != nil {
		return err
	}
	defer extended.Close()
	return swap(group, old, extended)
}

// prologue allows reading and writing the devices, and otherwise runs on into
// the code after it with the context in R1 untouched.
func prologue(devices []plan.Device) asm.Instructions {
	// The fields of struct bpf_cgroup_dev_ctx; the first is access<<16 | type.
	const accessAndType, major, minor = 0, 4, 8
	const readWrite = (unix.BPF_DEVCG_ACC_READ | unix.BPF_DEVCG_ACC_WRITE) << 16
	skipUnless := func(register asm.Register, value uint32, count int16) asm.Instruction {
		return asm.Instruction{OpCode: asm.JNE.Op(asm.ImmSource), Dst: register, Constant: int64(value), Offset: count}
	}
	const perDevice = 4
	code := asm.Instructions{
		asm.LoadMem(asm.R2, asm.R1, accessAndType, asm.Word),
		asm.LoadMem(asm.R3, asm.R1, major, asm.Word),
		asm.LoadMem(asm.R4, asm.R1, minor, asm.Word),
		asm.And.Imm32(asm.R2, ^readWrite),
		skipUnless(asm.R2, unix.BPF_DEVCG_DEV_CHAR, int16(perDevice*len(devices))),
	}
	for _, d := range devices {
		code = append(code,
			skipUnless(asm.R3, d.Major, 3),
			skipUnless(asm.R4, d.Minor, 2),
			asm.Mov.Imm32(asm.R0, 1),
			asm.Return(),
		)
	}
	return code
}

// swap never leaves the cgroup more open than the extended filter makes it.
func swap(group int, old, extended *ebpf.Program) error {
	attach := link.RawAttachProgramOptions{
		Target: group, Program: extended, Attach: ebpf.AttachCGroupDevice,
		Flags: unix.BPF_F_ALLOW_MULTI, Anchor: link.ReplaceProgram(old),
	}
	err := link.RawAttachProgram(attach)
	if !errors.Is(err, unix.EINVAL) {
		return err
	}
	// Linux before 5.6 cannot replace. While both are attached, both must allow.
	attach.Anchor = nil
	if err := link.RawAttachProgram(attach); err != nil {
		return err
	}
	return link.RawDetachProgram(link.RawDetachProgramOptions{Target: group, Program: old, Attach: ebpf.AttachCGroupDevice})
}
