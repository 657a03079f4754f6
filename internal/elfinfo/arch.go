package elfinfo

import (
	"fmt"
	"runtime"

	"golang.org/x/sys/unix"
)

// Arch names the kind of process that can load a file.
type Arch string

// The architectures that GPU drivers are built for.
const (
	X8664   Arch = "x86-64"
	I386    Arch = "i386"
	AArch64 Arch = "aarch64"
	ARM     Arch = "arm"
	PPC64LE Arch = "ppc64le"
	PPC64   Arch = "ppc64"
	S390X   Arch = "s390x"
	RISCV64 Arch = "riscv64"
)

var architectures = []struct {
	arch    Arch
	goarch  string
	triplet string
	machine uint16
	class   byte
	data    byte
}{
	{X8664, "amd64", "x86_64-linux-gnu", unix.EM_X86_64, unix.ELFCLASS64, unix.ELFDATA2LSB},
	{I386, "386", "i386-linux-gnu", unix.EM_386, unix.ELFCLASS32, unix.ELFDATA2LSB},
	{AArch64, "arm64", "aarch64-linux-gnu", unix.EM_AARCH64, unix.ELFCLASS64, unix.ELFDATA2LSB},
	{ARM, "arm", "arm-linux-gnueabihf", unix.EM_ARM, unix.ELFCLASS32, unix.ELFDATA2LSB},
	{PPC64LE, "ppc64le", "powerpc64le-linux-gnu", unix.EM_PPC64, unix.ELFCLASS64, unix.ELFDATA2LSB},
	{PPC64, "ppc64", "powerpc64-linux-gnu", unix.EM_PPC64, unix.ELFCLASS64, unix.ELFDATA2MSB},
	{S390X, "s390x", "s390x-linux-gnu", unix.EM_S390, unix.ELFCLASS64, unix.ELFDATA2MSB},
	{RISCV64, "riscv64", "riscv64-linux-gnu", unix.EM_RISCV, unix.ELFCLASS64, unix.ELFDATA2LSB},
}

// Native is the architecture that this program was built for.
func Native() Arch {
	for _, a := range architectures {
		if a.goarch == runtime.GOARCH {
			return a.arch
		}
	}
	return Arch(runtime.GOARCH)
}

// Triplet is the name of the architecture's library folder on Debian.
func (arch Arch) Triplet() string {
	for _, a := range architectures {
		if a.arch == arch {
			return a.triplet
		}
	}
	return string(arch)
}

func archOf(machine uint16, class, data byte) Arch {
	for _, a := range architectures {
		if a.machine == machine && a.class == class && a.data == data {
			return a.arch
		}
	}
	return Arch(fmt.Sprintf("ELF machine %d, class %d", machine, class))
}

// Narrow is the 32-bit architecture whose programs this one runs too, or "".
func (arch Arch) Narrow() Arch { return map[Arch]Arch{X8664: I386, AArch64: ARM}[arch] }
