package e2e

import (
	"fmt"
	"net"
	"os"
	"strings"
	"testing"

	"github.com/gpu-hook/gpu-hook/e2e/testbed"
)

const smiOutput = "simulated nvidia-smi, NVML " + version + ", 3 GPUs"

// bare leaves the host with its module and nodes, and no files.
func (s *scene) bare() { s.host.Remove("/usr") }

// No layout here has a loader cache or any configuration.
func TestTheDriverIsFoundInEveryLayout(t *testing.T) {
	type layout struct{ libraries, programs, link, target string }
	each(t, map[string]layout{
		"RHEL and SLES":      {libraries: "/usr/lib64", programs: "/usr/bin"},
		"Arch":               {libraries: "/usr/lib", programs: "/usr/bin"},
		"old Ubuntu":         {libraries: "/usr/lib/nvidia-580", programs: "/usr/lib/nvidia-580/bin"},
		"Compute Canada":     {libraries: "/usr/lib64/nvidia", programs: "/usr/bin"},
		"GKE":                {libraries: "/home/kubernetes/bin/nvidia/lib64", programs: "/home/kubernetes/bin/nvidia/bin"},
		"a driver container": {libraries: "/run/nvidia/driver/usr/lib64", programs: "/run/nvidia/driver/usr/bin"},
		"Bright": {
			libraries: "/cm/local/apps/cuda/libs/" + version + "/lib64", programs: "/cm/local/apps/cuda/libs/" + version + "/bin",
			link: "/cm/local/apps/cuda/libs/current", target: version,
		},
		"Bright, with current at another version": {
			libraries: "/cm/local/apps/cuda/libs/" + version + "/lib64", programs: "/cm/local/apps/cuda/libs/" + version + "/bin",
			link: "/cm/local/apps/cuda/libs/current", target: "470.1",
		},
	}, func(s *scene, l layout) {
		s.bare()
		s.host.InstallLibraries(l.libraries, version)
		s.host.InstallPrograms(l.programs)
		if l.link != "" {
			s.host.Link(l.link, l.target)
		}
		s.want(s.gpu().Sh("cuda-app; nvidia-smi"), "CUDA sees 3 GPUs", smiOutput)
	})
}

func TestNixOS(t *testing.T) {
	s := newScene(t)
	s.bare()
	const store = "/nix/store/abc-nvidia-x11"
	s.host.InstallLibraries(store+"/lib", version)
	s.host.InstallPrograms(store + "-bin/origBin")
	s.host.Write(store+"-bin/bin/nvidia-smi", testbed.Compile(s, testbed.Binary{Source: "peak.c", Flags: []string{"-Wl,--dynamic-linker,/nix/store/glibc/lib/ld.so"}}))
	s.host.Link("/run/current-system/sw/bin/nvidia-smi", store+"-bin/bin/nvidia-smi")
	s.host.Link("/run/opengl-driver", "/nix/store/graphics-drivers")
	for name := range (testbed.Tree{T: s, Root: s.host.Path(store + "/lib")}).Snapshot() {
		if name != "" {
			s.host.Link("/nix/store/graphics-drivers/lib"+name, store+"/lib"+name)
		}
	}
	s.want(s.gpu().Sh("cuda-app; nvidia-smi"), "CUDA sees 3 GPUs", smiOutput)
}

// addDebianDrivers installs Debian's real 535 and 470 drivers side by side, with
// no alternatives links, and returns their versions.
func (s *scene) addDebianDrivers() (newer, older string) {
	s.bare()
	s.AddPackages(s.host.Tree, "nvidia-535")
	s.AddPackages(s.host.Tree, "nvidia-470")
	versionIn := func(flavour string) string {
		target, err := os.Readlink(s.host.Path(testbed.SystemFolder + "/nvidia/" + flavour + "/libcuda.so.1"))
		testbed.Must(s, err)
		return strings.TrimPrefix(target, "libcuda.so.")
	}
	return versionIn("current"), versionIn("tesla-470")
}

func TestDebiansRealDrivers(t *testing.T) {
	s := newScene(t)
	newer, older := s.addDebianDrivers()
	for flavour, loaded := range map[string]string{"current": newer, "tesla-470": older} {
		s.host.LoadModule(loaded)
		c := s.gpu()
		// The real programs run, and find that no hardware is behind the nodes.
		output := c.Sh("probe file libcuda.so.1 libnvidia-ml.so.1 libnvidia-opencl.so.1; cuda-app; nvidia-smi || true")
		s.contains(output, folder+"/libcuda.so."+loaded+"\n"+folder+"/libnvidia-ml.so."+loaded+"\n"+folder+"/libnvidia-opencl.so."+loaded, "cuInit failed", "NVIDIA-SMI has failed")
		s.contains(s.cli("plan", c.Bundle.Root).OK(s), "/usr/lib/nvidia/"+flavour+"/nvidia-smi")
	}
}

func TestAllCapabilitiesBringEveryLibraryOfTheVersion(t *testing.T) {
	s := newScene(t)
	loaded, _ := s.addDebianDrivers()
	s.host.LoadModule(loaded)
	s.host.AddLibrary(testbed.SystemFolder+"/libnvidia-unheard-of.so."+loaded, library("libnvidia-unheard-of.so.1", "new"))
	mounts := s.mountsOf(s.gpu().Annotate("gpu-hook.capabilities", "all"))
	count := 0
	for path, description := range s.host.Snapshot() {
		if name := path[strings.LastIndexByte(path, '/')+1:]; strings.HasSuffix(name, ".so."+loaded) && description[0] == '-' {
			if strings.Contains(path, "i386") {
				name = "lib32/" + name
			}
			if count++; mounts[folder+"/"+name] == nil {
				t.Errorf("%s is not mounted", path)
			}
		}
	}
	if count < 20 {
		t.Errorf("the packages have only %d libraries", count)
	}
	s.want(s.gpu().Sh("probe load libnvidia-unheard-of.so.1"), "absent")
}

func TestThirtyTwoBitLibraries(t *testing.T) {
	s := newScene(t)
	// A Fedora host, and an Arch image.
	s.bare()
	s.host.InstallLibraries("/usr/lib64", version)
	narrow := func(soname string, needs ...string) testbed.Binary {
		return testbed.Binary{SONAME: soname, Flags: append([]string{"-m32", "-nostdlib"}, needs...)}
	}
	s.host.AddLibrary("/usr/lib/libcuda.so."+version, narrow("libcuda.so.1"))
	s.image.Write("/usr/lib32/libgame.so", testbed.Compile(s, narrow("libgame.so", s.host.Path("/usr/lib/libcuda.so.1"))))
	s.image.Copy(s.Unpacked("loaders").Path("lib/i386-linux-gnu/ld-linux.so.2"), "/usr/lib32/ld-linux.so.2")
	s.image.AddLibrary("/old/libcuda.so.1", narrow("libcuda.so.1"))

	const script = "/usr/lib32/ld-linux.so.2 --list /usr/lib32/libgame.so; probe file libcuda.so.1"
	c := s.gpu().Annotate("gpu-hook.capabilities", "compat32")
	for _, first := range []string{"true", "ldconfig"} {
		s.contains(c.Sh(first+"; "+script), "libcuda.so.1 => "+folder+"/lib32/libcuda.so.1", "\n"+folder+"/libcuda.so."+version)
	}
	s.want(s.gpu().Setenv("LD_LIBRARY_PATH=/old").Sh("probe file libcuda.so.1; cat /old/libcuda.so.1 >/tmp/seen"), folder+"/libcuda.so."+version)
	s.want(s.image.Read("/tmp/seen"), s.image.Read("/old/libcuda.so.1"))
}

func TestANodeImageOfAnotherArchitecture(t *testing.T) {
	s := newScene(t)
	s.host = s.EmptyHost()
	s.AddPackages(s.host.Tree, "nvidia-arm64")
	s.contains(s.cli("list", "--json").OK(s), `"arch": "aarch64"`, "/aarch64-linux-gnu/nvidia/current/libcuda.so.535.", "/nvidia-smi")
	s.contains(s.cli("doctor").OK(s), "only the installed driver 535.", "2 libraries")

	// These files are real ELF files with their machine changed to POWER.
	s.host = s.EmptyHost()
	power := func(b testbed.Binary) string {
		file := testbed.Compile(s, b)
		return file[:18] + "\x15\x00" + file[20:]
	}
	s.host.Write("/bin/sh", power(testbed.Binary{Source: "peak.c"}))
	for _, stem := range []string{"libcuda.so", "libnvidia-ml.so"} {
		s.host.Write("/usr/lib/powerpc64le-linux-gnu/"+stem+"."+version, power(library(stem+".1", "")))
	}
	s.contains(s.cli("list", "--json").OK(s), `"arch": "ppc64le"`)
	s.host.Remove("/usr/lib/powerpc64le-linux-gnu/libcuda.so." + version)
	s.faults(nil, "libcuda.so."+version+" is not on the host")
}

func TestLibrariesWithNumbersOfTheirOwn(t *testing.T) {
	s := newScene(t)
	fatbinary := "libnvidia-fatbinaryloader.so." + version
	s.host.AddLibrary(testbed.SystemFolder+"/"+fatbinary, library(fatbinary, "old"))
	s.host.AddLibrary(testbed.SystemFolder+"/libcuda.so."+version, testbed.Binary{SONAME: "libcuda.so.1", Identity: version, Needs: []string{fatbinary}})
	for _, number := range []string{"1.1.13", "1.1.16"} {
		s.host.Remove(testbed.SystemFolder + "/libnvidia-egl-wayland.so.1.1.13")
		s.host.AddLibrary(testbed.SystemFolder+"/libnvidia-egl-wayland.so."+number, library("libnvidia-egl-wayland.so.1", number))
		s.want(s.gpu().Annotate("gpu-hook.capabilities", "compute,graphics").Sh("probe load libcuda.so.1 libnvidia-egl-wayland.so.1"), version, number)
	}
}

func TestWSL2(t *testing.T) {
	s := newScene(t)
	s.host = s.EmptyHost()
	s.host.Node("/dev/dxg", 10, 127)
	for _, name := range []string{"libcuda.so.1", "libnvidia-ml.so.1", "libdxcore.so"} {
		s.host.AddLibrary("/usr/lib/wsl/lib/"+name, testbed.Binary{Source: "driver.c", SONAME: name, Identity: "bridge"})
	}
	s.host.InstallPrograms("/usr/lib/wsl/lib")
	s.host.AddLibrary("/usr/lib/wsl/drivers/X/libcuda.so.1.1", library("libcuda.so.1", "store"))
	s.image.AddCompat(compat, "595.1", "13.2")
	for _, readOnly := range []bool{true, false} {
		c := s.gpu().Setenv("NVIDIA_REQUIRE_CUDA=cuda>=13.2", "LD_LIBRARY_PATH="+compat)
		c.Root.Readonly = readOnly
		s.contains(c.Sh("probe load /usr/lib/wsl/drivers/X/libcuda.so.1.1; probe load libcuda.so libdxcore.so; probe open /dev/dxg; nvidia-smi || true"),
			"store\nbridge\nbridge\nallowed\nsimulated nvidia-smi")
	}
	specsFolder := s.Tree("cdi")
	s.cli("cdi", "--output", specsFolder.Root).OK(s)
	s.want(s.plain().UseCDI(specsFolder, "nvidia.com/gpu=all").Sh("probe load libcuda.so.1; probe open /dev/dxg"), "bridge", "allowed")
}

func TestJetson(t *testing.T) {
	s := newScene(t)
	s.host = s.EmptyHost()
	const tegra, lists = "/usr/lib/aarch64-linux-gnu/nvidia/", "/etc/nvidia-container-runtime/host-files-for-container.d/"
	s.host.AddLibrary(tegra+"libcuda.so.1.1", testbed.Binary{SONAME: "libcuda.so.1", Identity: "tegra", Needs: []string{"libnvrm_gpu.so"}})
	s.host.AddLibrary(tegra+"libnvrm_gpu.so", testbed.Binary{SONAME: "libnvrm_gpu.so", Needs: []string{"libnvos.so"}})
	s.host.AddLibrary(tegra+"libnvos.so", library("libnvos.so", "plug-in"))
	s.host.Write("/lib/firmware/tegra/gpu.bin", "firmware\n")
	s.host.Node("/dev/nvmap", 10, 124)
	s.host.Node("/dev/nvgpu/igpu0/ctrl", 490, 2)
	s.host.Write(lists+"devices.csv", "dev, /dev/nvmap\ndev, /dev/nvgpu/igpu0/ctrl\ndev, /dev/absent\n")
	s.host.Write(lists+"drivers.csv", fmt.Sprintf("lib, %slibcuda.so.1.1\nsym, %[1]slibcuda.so.1\nlib, %[1]slibnvrm_gpu.so\nlib, %[1]slibnvos.so\nlib, %[1]slibabsent.so\ndir, /lib/firmware/tegra\n", tegra))
	s.want(s.gpu().Sh("probe load libcuda.so.1 libcuda.so "+tegra+"libnvos.so; probe open /dev/nvmap /dev/nvgpu/igpu0/ctrl; cat /lib/firmware/tegra/gpu.bin"),
		"tegra", "tegra", "plug-in", "allowed", "allowed", "firmware")
	s.lacks(s.cli("list").OK(s), "nvidia 1.1")

	s.host.Write(lists+"l4t.csv", "\nlib /usr/lib/x.so\n")
	s.refused(s.gpu(), "l4t.csv:2")
}

func TestAFreshlyBootedNode(t *testing.T) {
	s := newScene(t)
	gi, _ := s.host.AddSlice(0, 1, 0)
	s.host.Write("/proc/driver/nvidia/params", "ModifyDeviceFiles: 1\nDeviceFileUID: 0\nDeviceFileGID: 44\nDeviceFileMode: 432\n")
	s.host.Remove("/dev/nvidia-uvm", "/dev/nvidia-uvm-tools", "/dev/nvidia1", "/dev/nvidia-caps")
	s.refused(s.gpu(), "/dev/nvidia-uvm is missing", "gpu-hook prepare")
	c := s.gpu().Annotate("gpu-hook.capabilities", "utility,display")
	s.contains(c.Sh("nvidia-smi"), "2 GPUs")
	s.contains(c.Log(), "starting without GPU", "/dev/nvidia1 is missing")

	s.cli("prepare").OK(s)
	s.want(s.gpu().Sh(fmt.Sprint("cuda-app; probe open /dev/nvidia-caps/nvidia-cap", gi)), "CUDA sees 3 GPUs", "allowed")
	nodes := s.host.Snapshot()
	s.want(nodes["/dev/nvidia1"]+" "+nodes["/dev/nvidia-uvm"]+" "+nodes["/dev/char/195:1"], "Dcrw-rw---- Dcrw-rw-rw- Lrwxrwxrwx -> ../nvidia1")

	// The module is loaded again, and gets another major.
	s.host.SetUVMMajor(509)
	s.refused(s.gpu(), "it has major 511, and nvidia-uvm now has 509", "gpu-hook prepare")
	s.cli("prepare").OK(s)
	s.want(s.gpu().Sh("probe make 509:0 511:0"), "allowed", "denied")
}

func TestFirmwareIsOnlyForOldKernels(t *testing.T) {
	s := newScene(t)
	const firmware = "/lib/firmware/nvidia/" + version + "/gsp_ga10x.bin"
	s.host.Write(firmware, "there\n")
	for _, kernel := range [][2]string{{"6.8.0-45-generic", "absent"}, {"4.18.0-553.el8.x86_64", "there"}} {
		s.host.Write("/proc/sys/kernel/osrelease", kernel[0]+"\n")
		s.want(s.gpu().Sh("cat "+firmware+" 2>/dev/null || echo absent"), kernel[1])
	}
}

// listen makes a socket on the host.
func (s *scene) listen(path string) {
	s.host.Mkdir(path[:strings.LastIndexByte(path, '/')])
	listener, err := net.Listen("unix", s.host.Path(path))
	testbed.Must(s, err)
	s.Cleanup(func() { listener.Close() })
}
