package testbed

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/gpu-hook/gpu-hook/internal/elfinfo"
)

// Version is the simulated driver's, and that of no real one.
const Version = "580.10.02"

// UVMMajor is the simulated nvidia-uvm's.
const UVMMajor = 511

// SystemFolder is where Debian keeps this machine's libraries.
var SystemFolder = "/usr/lib/" + elfinfo.Native().Triplet()

// Host is a simulated machine: real shared objects and real device nodes, with
// plain files for procfs and sysfs.
type Host struct{ Tree }

// driverLibraries are those of a real 580 driver. V stands for its version.
var driverLibraries = []struct{ stem, suffix, needs string }{
	{"libcuda", "1", ""},
	{"libcudadebugger", "1", ""},
	{"libnvidia-allocator", "1", ""},
	{"libnvidia-cfg", "1", ""},
	{"libnvidia-gpucomp", "V", ""},
	{"libnvidia-ml", "1", ""},
	{"libnvidia-nvvm", "4", ""},
	{"libnvidia-opencl", "1", ""},
	{"libnvidia-pkcs11", "V", ""},
	{"libnvidia-pkcs11-openssl3", "V", ""},
	{"libnvidia-ptxjitcompiler", "1", ""},
	{"libnvcuvid", "1", ""},
	{"libnvidia-encode", "1", "libnvcuvid.so.1"},
	{"libnvidia-opticalflow", "1", "libnvcuvid.so.1"},
	{"libvdpau_nvidia", "1", ""},
	{"libEGL_nvidia", "0", "libnvidia-glsi.so.V"},
	{"libGLESv1_CM_nvidia", "1", ""},
	{"libGLESv2_nvidia", "2", ""},
	{"libGLX_nvidia", "0", "libnvidia-glsi.so.V libnvidia-tls.so.V libnvidia-glcore.so.V"},
	{"libnvidia-eglcore", "V", "libnvidia-glsi.so.V libnvidia-gpucomp.so.V"},
	{"libnvidia-fbc", "1", ""},
	{"libnvidia-glcore", "V", "libnvidia-tls.so.V libnvidia-gpucomp.so.V"},
	{"libnvidia-glsi", "V", ""},
	{"libnvidia-glvkspirv", "V", ""},
	{"libnvidia-rtcore", "V", ""},
	{"libnvidia-tls", "V", ""},
	{"libnvoptix", "1", ""},
}

// EmptyHost has no driver and no GPU.
func (b *Bed) EmptyHost() Host { return Host{b.Tree("host")} }

// Host has the driver loaded and installed, and a GPU for each of the minors,
// in PCI order.
func (b *Bed) Host(minors ...uint32) Host {
	h := b.EmptyHost()
	h.LoadModule(Version, minors...)
	h.InstallLibraries(SystemFolder, Version)
	h.InstallPrograms("/usr/bin")
	return h
}

// UUID is that of a simulated GPU.
func UUID(minor uint32) string {
	return fmt.Sprintf("GPU-%08x-aaaa-bbbb-cccc-0123456789ab", 0xc0de0000+minor)
}

// PCI is the address of the simulated GPU at this place in PCI order.
func PCI(place int) string { return fmt.Sprintf("0000:%02x:00.0", 0x1a+place) }

// LoadModule makes what the kernel would show.
func (h Host) LoadModule(version string, minors ...uint32) {
	h.Write("/sys/module/nvidia/version", version+"\n")
	h.Write("/proc/driver/nvidia/version", "NVRM version: NVIDIA UNIX Open Kernel Module for x86_64  "+version+"  Release Build\nGCC version:  gcc version 12.2.0\n")
	h.SetUVMMajor(UVMMajor)
	h.Node("/dev/nvidiactl", 195, 255)
	h.Node("/dev/nvidia-uvm", UVMMajor, 0)
	h.Node("/dev/nvidia-uvm-tools", UVMMajor, 1)
	for place, minor := range minors {
		h.AddGPU(place, minor, H100)
	}
}

// The other dynamic majors of the simulated kernel.
const (
	CapsMajor = 510
	KFDMajor  = 508
)

// SetUVMMajor writes /proc/devices, in place, because Boot binds that file.
func (h Host) SetUVMMajor(major uint32) {
	h.Mkdir("/proc")
	Must(h, os.WriteFile(h.Path("/proc/devices"), fmt.Appendf(nil,
		"Character devices:\n  1 mem\n195 nvidia\n195 nvidia-modeset\n195 nvidiactl\n226 drm\n%d kfd\n%d nvidia-caps\n%d nvidia-uvm\n\nBlock devices:\n  7 loop\n",
		KFDMajor, CapsMajor, major), 0o444))
}

// Card is a kind of GPU.
type Card struct{ Model, DeviceID string }

// Some real ones.
var (
	H100    = Card{"NVIDIA H100 80GB HBM3", "0x2330"}
	V100    = Card{"Tesla V100-SXM2-32GB", "0x1db5"}
	GeForce = Card{"NVIDIA GeForce RTX 4090", "0x2684"}
)

// AddGPU adds or replaces one GPU.
func (h Host) AddGPU(place int, minor uint32, card Card) {
	for name, value := range map[string]string{"vendor": "0x10de", "device": card.DeviceID, "class": "0x030200"} {
		h.Write("/sys/bus/pci/devices/"+PCI(place)+"/"+name, value+"\n")
	}
	h.Write("/proc/driver/nvidia/gpus/"+PCI(place)+"/information", fmt.Sprintf(
		"Model: \t\t %s\nIRQ:   \t\t 41\nGPU UUID: \t %s\nBus Type: \t PCIe\nBus Location: \t %s\nDevice Minor: \t %d\nGPU Excluded:\t No\n",
		card.Model, UUID(minor), PCI(place), minor))
	h.Mkdir(fmt.Sprintf("/proc/driver/nvidia/capabilities/gpu%d/mig", minor))
	h.Node(fmt.Sprintf("/dev/nvidia%d", minor), 195, minor)
}

// InstallLibraries puts a driver's libraries in a folder. Each has the version
// for its identity.
func (h Host) InstallLibraries(folder, version string) {
	for _, l := range driverLibraries {
		library := Binary{
			SONAME:   l.stem + ".so." + strings.ReplaceAll(l.suffix, "V", version),
			Identity: version,
			Needs:    strings.Fields(strings.ReplaceAll(l.needs, ".V", "."+version)),
		}
		if l.stem == "libcuda" || l.stem == "libnvidia-ml" {
			library.Source = "driver.c"
		}
		h.AddLibrary(folder+"/"+l.stem+".so."+version, library)
	}
}

// AddLibrary writes a library, and its SONAME link beside it.
func (t Tree) AddLibrary(path string, library Binary) {
	t.Helper()
	t.Write(path, Compile(t, library))
	if name := filepath.Base(path); name != library.SONAME {
		t.Link(filepath.Join(filepath.Dir(path), library.SONAME), name)
	}
}

// InstallPrograms puts the driver's programs in a folder.
func (h Host) InstallPrograms(folder string) {
	for _, name := range []string{"nvidia-smi", "nvidia-debugdump", "nvidia-persistenced", "nvidia-cuda-mps-control", "nvidia-cuda-mps-server"} {
		h.Write(folder+"/"+name, Compile(h, Binary{Source: "nvidia-smi.c", Needs: []string{"libnvidia-ml.so.1"}}))
	}
}

// Ldconfig builds the tree's cache with the real ldconfig, from its own
// configuration and these folders.
func (t Tree) Ldconfig(args ...string) {
	t.Helper()
	t.Mkdir("/etc")
	Run(Find(t, "ldconfig"), append([]string{"-r", t.Root}, args...)...).OK(t)
}

// Boot makes the simulated host the bed's own, so that no --host-root is needed.
// /usr becomes writable, in memory.
func (b *Bed) Boot(h Host) {
	b.keepUncovered("proc", "sysfs")
	for _, folder := range []string{"/proc/driver", "/sys/module", "/sys/bus/pci/devices", "/sys/class"} {
		b.Mount(h.Mkdir(folder), folder, "", unix.MS_BIND, "")
	}
	b.Mount(h.Path("/proc/devices"), "/proc/devices", "", unix.MS_BIND, "")
	b.Overlay("/usr", h.Mkdir("/usr"), "/usr")
	nodes, _ := filepath.Glob("/dev/nvidia*")
	for _, node := range nodes {
		_ = os.Remove(node) // folders stay
	}
	Run("cp", "-a", h.Mkdir("/dev")+"/.", "/dev").OK(b)
}

// Overlay mounts the lower folders on target, and returns the tree that takes the changes.
func (b *Bed) Overlay(target string, lower ...string) (upper Tree) {
	b.Helper()
	layer := b.Tree("layer")
	upper = Tree{b, layer.Mkdir("upper")}
	b.Mount("overlay", target, "overlay", 0, "lowerdir="+strings.Join(lower, ":")+",upperdir="+upper.Root+",workdir="+layer.Mkdir("work"))
	return upper
}

// RealDriver is the version of the machine's own driver, if it has a GPU.
var RealDriver = func() string {
	gpus, _ := os.ReadDir("/proc/driver/nvidia/gpus")
	version, _ := os.ReadFile("/sys/module/nvidia/version")
	if len(gpus) == 0 {
		return ""
	}
	return cmp.Or(strings.TrimSpace(string(version)), "of an unknown version")
}()
