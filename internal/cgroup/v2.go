package cgroup

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/cilium/ebpf/asm"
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
	// The assembler knows the two orders only by these names.
	var order binary.ByteOrder = binary.LittleEndian
	if binary.NativeEndian.Uint16([]byte{0, 1}) == 1 {
		order = binary.BigEndian
	}
	var code bytes.Buffer
	if err := prologue(devices).Marshal(&code, order); err != nil {
		return err
	}
	extended, err := loadFilter(append(code.Bytes(), original...))
	if err != nil {
		return err
	}
	defer unix.Close(extended)
	return swap(attachment{group: uint32(group), program: uint32(extended), attachType: unix.BPF_CGROUP_DEVICE, flags: flags}, uint32(old))
}

// prologue allows reading and writing the devices, and otherwise runs on into
// the code after it with the context in R1 untouched.
func prologue(devices []plan.Device) asm.Instructions {
	// The fields of struct bpf_cgroup_dev_ctx; the first is access<<16 | type.
	const accessAndType, major, minor = 0, 4, 8
	const readWrite = (unix.BPF_DEVCG_ACC_READ | unix.BPF_DEVCG_ACC_WRITE) << 16
	const perDevice = 5
	skipUnless := func(value uint32, count int) asm.Instruction {
		return asm.Instruction{OpCode: asm.JNE.Op(asm.ImmSource), Dst: asm.R2, Constant: int64(value), Offset: int16(count)}
	}
	code := asm.Instructions{
		asm.LoadMem(asm.R2, asm.R1, accessAndType, asm.Word),
		asm.And.Imm32(asm.R2, ^readWrite),
		asm.Mov.Imm32(asm.R0, 1),
		skipUnless(unix.BPF_DEVCG_DEV_CHAR, perDevice*len(devices)),
	}
	for _, d := range devices {
		code = append(code,
			asm.LoadMem(asm.R2, asm.R1, major, asm.Word),
			skipUnless(d.Major, 3),
			asm.LoadMem(asm.R2, asm.R1, minor, asm.Word),
			skipUnless(d.Minor, 1),
			asm.Return(),
		)
	}
	return code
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
