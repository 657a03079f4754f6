package cgroup

import (
	"errors"
	"fmt"
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"
)

// These are the five bpf(2) commands that a device filter takes. cilium/ebpf's
// own wrappers first probe the kernel and parse the mount table, which adds a
// millisecond to a start; runc does without them too.

// The kernel attaches at most this many programs to a cgroup.
const maxFilters = 64

// maxCode is the size of 65,536 instructions. A runtime writes a few hundred.
const maxCode = 512 << 10

func bpf[Attr any](command uintptr, attr *Attr) (int, error) {
	for {
		result, _, errno := unix.Syscall(unix.SYS_BPF, command, uintptr(unsafe.Pointer(attr)), unsafe.Sizeof(*attr))
		switch errno {
		case 0:
			return int(result), nil
		case unix.EAGAIN, unix.EINTR: // a signal stopped the verifier
		default:
			return -1, fmt.Errorf("bpf command %d: %w", command, errno)
		}
	}
}

// address pins a buffer, because the kernel takes it as a plain number.
func address[T any](pinner *runtime.Pinner, buffer *T) uint64 {
	pinner.Pin(buffer)
	return uint64(uintptr(unsafe.Pointer(buffer)))
}

// queryFilters returns the IDs of a cgroup's own filters, and how they are attached.
func queryFilters(group int) (ids []uint32, flags uint32, err error) {
	var pinner runtime.Pinner
	defer pinner.Unpin()
	ids = make([]uint32, maxFilters)
	attr := struct {
		target, attachType, queryFlags, attachFlags uint32
		ids                                         uint64
		count                                       uint32
		_                                           [9]uint32 // Linux 6.17 writes here whatever the size
	}{target: uint32(group), attachType: unix.BPF_CGROUP_DEVICE, ids: address(&pinner, &ids[0]), count: maxFilters}
	if _, err := bpf(unix.BPF_PROG_QUERY, &attr); err != nil {
		return nil, 0, err
	}
	return ids[:attr.count], attr.attachFlags, nil
}

func openFilter(id uint32) (int, error) { return bpf(unix.BPF_PROG_GET_FD_BY_ID, &id) }

// readCode returns a loaded program's instructions.
func readCode(program int) ([]byte, error) {
	var pinner runtime.Pinner
	defer pinner.Unpin()
	type programInfo struct {
		_        [5]uint32
		codeSize uint32
		_, code  uint64
	}
	info := new(programInfo)
	attr := struct {
		program, size uint32
		info          uint64
	}{uint32(program), uint32(unsafe.Sizeof(*info)), address(&pinner, info)}
	if _, err := bpf(unix.BPF_OBJ_GET_INFO_BY_FD, &attr); err != nil {
		return nil, err
	}
	if info.codeSize > 0 && info.codeSize <= maxCode {
		code := make([]byte, info.codeSize)
		*info = programInfo{codeSize: info.codeSize, code: address(&pinner, &code[0])}
		if _, err := bpf(unix.BPF_OBJ_GET_INFO_BY_FD, &attr); err != nil || info.code != 0 {
			return code, err
		}
	}
	return nil, errors.New("the kernel hides its code, as with net.core.bpf_jit_harden=2 and kernel.kptr_restrict=2")
}

func loadFilter(code []byte) (int, error) {
	var pinner runtime.Pinner
	defer pinner.Unpin()
	license := []byte("Apache\x00")
	attr := struct {
		kind, count   uint32
		code, license uint64
	}{unix.BPF_PROG_TYPE_CGROUP_DEVICE, uint32(len(code) / 8), address(&pinner, &code[0]), address(&pinner, &license[0])}
	program, err := bpf(unix.BPF_PROG_LOAD, &attr)
	if errors.Is(err, unix.EPERM) {
		// Before Linux 5.11 programs count against this limit.
		_ = unix.Setrlimit(unix.RLIMIT_MEMLOCK, &unix.Rlimit{Cur: unix.RLIM_INFINITY, Max: unix.RLIM_INFINITY})
		program, err = bpf(unix.BPF_PROG_LOAD, &attr)
	}
	return program, err
}

// attachment is the argument of BPF_PROG_ATTACH and BPF_PROG_DETACH.
type attachment struct{ group, program, attachType, flags, replaces uint32 }
