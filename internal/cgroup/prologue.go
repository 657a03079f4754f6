package cgroup

import (
	"encoding/binary"

	"golang.org/x/sys/unix"

	"github.com/gpu-hook/gpu-hook/internal/plan"
)

// prologue allows reading and writing the devices, and otherwise runs on into
// the code after it with the context register untouched.
func prologue(devices []plan.Device) (code []byte) {
	const (
		load       = unix.BPF_LDX | unix.BPF_MEM | unix.BPF_W
		and        = unix.BPF_ALU | unix.BPF_AND | unix.BPF_K
		move       = unix.BPF_ALU | unix.BPF_MOV | unix.BPF_K
		skipUnless = unix.BPF_JMP | unix.BPF_JNE | unix.BPF_K
		exit       = unix.BPF_JMP | unix.BPF_EXIT

		verdict, context, field = unix.BPF_REG_0, unix.BPF_REG_1, unix.BPF_REG_2
		// The fields of struct bpf_cgroup_dev_ctx; the first is access<<16 | type.
		accessAndType, major, minor = 0, 4, 8

		readWrite uint32 = (unix.BPF_DEVCG_ACC_READ | unix.BPF_DEVCG_ACC_WRITE) << 16
		perDevice        = 5
	)
	// This writes a struct bpf_insn. Linking cilium/ebpf's assembler for it would slow every start.
	emit := func(operation, to, from byte, offset int, constant uint32) {
		registers := from<<4 | to
		if bigEndian := binary.NativeEndian.Uint16([]byte{0, 1}) == 1; bigEndian {
			registers = to<<4 | from
		}
		code = binary.NativeEndian.AppendUint16(append(code, operation, registers), uint16(offset))
		code = binary.NativeEndian.AppendUint32(code, constant)
	}
	emit(load, field, context, accessAndType, 0)
	emit(and, field, 0, 0, ^readWrite)
	emit(move, verdict, 0, 0, 1)
	emit(skipUnless, field, 0, perDevice*len(devices), unix.BPF_DEVCG_DEV_CHAR)
	for _, d := range devices {
		emit(load, field, context, major, 0)
		emit(skipUnless, field, 0, 3, d.Major)
		emit(load, field, context, minor, 0)
		emit(skipUnless, field, 0, 1, d.Minor)
		emit(exit, 0, 0, 0, 0)
	}
	return code
}
