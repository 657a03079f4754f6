package elfinfo

import (
	"debug/elf"
	"runtime"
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
	machine elf.Machine
	class   elf.Class
	data    elf.Data
}{
	{X8664, "amd64", "x86_64-linux-gnu", elf.EM_X86_64, elf.ELFCLASS64, elf.ELFDATA2LSB},
	{I386, "386", "i386-linux-gnu", elf.EM_386, elf.ELFCLASS32, elf.ELFDATA2LSB},
	{AArch64, "arm64", "aarch64-linux-gnu", elf.EM_AARCH64, elf.ELFCLASS64, elf.ELFDATA2LSB},
	{ARM, "arm", "arm-linux-gnueabihf", elf.EM_ARM, elf.ELFCLASS32, elf.ELFDATA2LSB},
	{PPC64LE, "ppc64le", "powerpc64le-linux-gnu", elf.EM_PPC64, elf.ELFCLASS64, elf.ELFDATA2LSB},
	{PPC64, "ppc64", "powerpc64-linux-gnu", elf.EM_PPC64, elf.ELFCLASS64, elf.ELFDATA2MSB},
	{S390X, "s390x", "s390x-linux-gnu", elf.EM_S390, elf.ELFCLASS64, elf.ELFDATA2MSB},
	{RISCV64, "riscv64", "riscv64-linux-gnu", elf.EM_RISCV, elf.ELFCLASS64, elf.ELFDATA2LSB},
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

func archOf(machine elf.Machine, class elf.Class, data elf.Data) Arch {
	for _, a := range architectures {
		if a.machine == machine && a.class == class && a.data == data {
			return a.arch
		}
	}
	return Arch(machine.String() + "/" + class.String())
}

// Narrow is the 32-bit architecture whose programs this one runs too, or "".
func (arch Arch) Narrow() Arch { return map[Arch]Arch{X8664: I386, AArch64: ARM}[arch] }
