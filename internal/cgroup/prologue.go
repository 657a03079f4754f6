package cgroup

import (
	"cmp"
	"encoding/binary"
	"slices"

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
		skipBelow  = unix.BPF_JMP | unix.BPF_JLT | unix.BPF_K
		skipAbove  = unix.BPF_JMP | unix.BPF_JGT | unix.BPF_K
		exit       = unix.BPF_JMP | unix.BPF_EXIT

		verdict, context, field = unix.BPF_REG_0, unix.BPF_REG_1, unix.BPF_REG_2
		// The fields of struct bpf_cgroup_dev_ctx; the first is access<<16 | type.
		accessAndType, major, minor = 0, 4, 8

		readWrite uint32 = (unix.BPF_DEVCG_ACC_READ | unix.BPF_DEVCG_ACC_WRITE) << 16
		perRun           = 6
	)
	// emit writes a struct bpf_insn. Linking cilium/ebpf's assembler for it would slow every start.
	emit := func(operation, to, from byte, offset int, constant uint32) {
		registers := from<<4 | to
		if bigEndian := binary.NativeEndian.Uint16([]byte{0, 1}) == 1; bigEndian {
			registers = to<<4 | from
		}
		code = binary.NativeEndian.AppendUint16(append(code, operation, registers), uint16(offset))
		code = binary.NativeEndian.AppendUint32(code, constant)
	}
	runs := runsOf(devices)
	emit(load, field, context, accessAndType, 0)
	emit(and, field, 0, 0, ^readWrite)
	emit(move, verdict, 0, 0, 1)
	emit(skipUnless, field, 0, perRun*len(runs), unix.BPF_DEVCG_DEV_CHAR)
	for _, r := range runs {
		emit(load, field, context, major, 0)
		emit(skipUnless, field, 0, 4, r.major)
		emit(load, field, context, minor, 0)
		emit(skipBelow, field, 0, 2, r.first)
		emit(skipAbove, field, 0, 1, r.last)
		emit(exit, 0, 0, 0, 0)
	}
	return code
}

// run is devices whose minors follow one another. The kernel's verifier takes its time for each.
type run struct{ major, first, last uint32 }

func runsOf(devices []plan.Device) (runs []run) {
	devices = slices.Clone(devices)
	slices.SortFunc(devices, func(a, b plan.Device) int {
		return cmp.Or(cmp.Compare(a.Major, b.Major), cmp.Compare(a.Minor, b.Minor))
	})
	for _, d := range devices {
		if at := len(runs) - 1; at >= 0 && runs[at].major == d.Major && d.Minor-runs[at].last <= 1 {
			runs[at].last = d.Minor
		} else {
			runs = append(runs, run{d.Major, d.Minor, d.Minor})
		}
	}
	return runs
}
