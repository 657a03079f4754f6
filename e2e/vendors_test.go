package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/gpu-hook/gpu-hook/e2e/testbed"
)

// amdHost has a plain card, then one in three partitions. KFD's order is not PCI's.
func (s *scene) amdHost() {
	s.host = s.EmptyHost()
	s.host.AddAMD(0, 3)
	s.host.AddAMD(1, 0, 1, 2)
}

// renderNodes lists those that a container has and may open.
func (s *scene) renderNodes(c *testbed.Container) string {
	s.t.Helper()
	return strings.Join(strings.Fields(c.Sh(`for minor in 128 129 130 131 132 133; do
		have=$(probe open /dev/dri/renderD$minor)/$(probe make 226:$minor)
		case $have in allowed/allowed) echo $minor;; absent/denied) ;; *) echo $minor=$have;; esac; done`)), " ")
}

func TestAMDGPUsAreChosenAsAMDsToolkitDoes(t *testing.T) {
	onEachRuntime(t, func(s *scene) {
		s.amdHost()
		defer s.unchanged(s.image, s.host.Tree)()
		for request, want := range map[string]string{
			"all": "128 129 130 131", "0": "131", "1-2": "128 129", "0,3": "130 131", "none": "",
			fmt.Sprintf("%#x", testbed.AMDID(0)): "131", fmt.Sprintf("%X", testbed.AMDID(1)): "128 129 130", testbed.PCI(1): "128 129 130",
		} {
			s.want(request+": "+s.renderNodes(s.plain().Setenv("AMD_VISIBLE_DEVICES="+request)), request+": "+want)
		}
		s.refused(s.plain().Setenv("AMD_VISIBLE_DEVICES=2-4"), `unknown GPU "4"`)
		s.want(s.plain().Ask("0,2").Sh("probe open /dev/kfd; ls /dev/dri /dev/dri/by-path; stat -c %N /dev/dri/by-path/*render"),
			"allowed", "/dev/dri:", "by-path", "card1", "card3", "renderD129", "renderD131", "",
			"/dev/dri/by-path:", "pci-"+testbed.PCI(0)+"-card", "pci-"+testbed.PCI(0)+"-render",
			"'/dev/dri/by-path/pci-"+testbed.PCI(0)+"-render' -> '../renderD131'")
		s.contains(s.cli("list").OK(s), fmt.Sprintf("3    AMD gfx942  GPU-%x  %s  /dev/dri/renderD130", testbed.AMDID(1), testbed.PCI(1)))
	})
}

func TestAnyUserCanOpenTheNodes(t *testing.T) {
	onEachRuntime(t, func(s *scene) {
		s.amdHost()
		defer s.unchanged(s.host.Tree)()
		asUser := func(c *testbed.Container) string {
			c.Process.User, c.Process.Capabilities = specs.User{UID: 1000, GID: 1000}, &specs.LinuxCapabilities{}
			return c.Sh("probe open /dev/kfd /dev/dri/renderD131 /dev/dri/card3")
		}
		s.want(asUser(s.plain().Ask("0")), "allowed", "allowed", "allowed")

		// As --device leaves it: with the host's group, and no card node.
		c := s.plain()
		c.Linux.Devices = []specs.LinuxDevice{{Path: "/dev/dri/renderD131", Type: "c", Major: 226, Minor: 131, FileMode: new(os.FileMode(0o660)), GID: new(uint32(testbed.RenderGroup))}}
		c.Linux.Resources.Devices = append(c.Linux.Resources.Devices, allowRule(226, 131))
		s.want(asUser(c.Setenv("AMD_VISIBLE_DEVICES=all")), "allowed", "allowed", "absent")

		s.want(asUser(s.inUserNamespace(s.plain().Ask("0"))), "allowed", "allowed", "allowed")
	})
}

func TestIntelGPUs(t *testing.T) {
	s := newScene(t)
	s.host = s.EmptyHost()
	s.host.AddDRM(2, 0, "0x8086", "xe")
	s.host.AddDRM(1, 1, "0x8086", "i915")
	s.host.AddDRM(0, 2, "0x1a03", "ast")
	s.want(s.renderNodes(s.gpu()), "128 129")
	s.want(s.plain().Ask("0").Sh("ls /dev/dri/by-path; probe open /dev/dri/by-path/*"), "pci-"+testbed.PCI(1)+"-card", "pci-"+testbed.PCI(1)+"-render", "allowed", "allowed")
	s.contains(s.cli("doctor").OK(s), "GPU 1: Intel GPU")
}

func TestAHostWithThreeVendors(t *testing.T) {
	s := newScene(t)
	s.host.AddAMD(3, 0)
	s.host.AddDRM(4, 1, "0x8086", "i915")
	both := func(c *testbed.Container) string { return s.openable(c) + "; " + s.renderNodes(c) }
	s.want(both(s.gpu()), "0,1,2; 128 129")
	s.want(both(s.plain().Ask("nvidia/1,intel/0")), "0; 129")
	s.want(both(s.plain().Ask(testbed.UUID(1)+","+testbed.PCI(3))), "1; 128")
	s.want(both(s.plain().Setenv("NVIDIA_VISIBLE_DEVICES=0", "AMD_VISIBLE_DEVICES=0")), "2; 128")
	s.want(both(withNode(s.plain(), 1).Ask("nvidia/all,amd/all")), "1; 128")
	s.want(s.plain().Ask("amd/0").Sh("probe load libcuda.so.1; probe open /dev/nvidiactl"), "absent", "absent")
	s.refused(s.plain().Ask("0"), "write nvidia/0 or intel/0")

	s.oneLine(s.cli("cdi").Stderr, "--vendor")
	specsFolder := s.Tree("cdi")
	s.cli("cdi", "--output", specsFolder.Root).OK(s)
	// Through CDI, an image's own variables get it nothing more.
	s.want(both(s.plain().Setenv("AMD_VISIBLE_DEVICES=all").UseCDI(specsFolder, "nvidia.com/gpu=0", "intel.com/gpu=all")), "2; 129")
}

func TestTheHostsROCmComesOnlyOnRequest(t *testing.T) {
	s := newScene(t)
	s.amdHost()
	s.AddPackages(s.host.Tree, "rocm")
	const script = "probe file libhsa-runtime64.so.1 libnuma.so.1; rocminfo 2>&1 || true"
	s.contains(s.gpu().Setenv("NVIDIA_DRIVER_CAPABILITIES=all").Sh(script), "absent\nabsent\n", "not found")

	s.image.Copy(s.host.Path(testbed.SystemFolder+"/libnuma.so.1"), "/usr/lib/libnuma.so.1")
	asking := func() *testbed.Container { return s.gpu().Annotate("gpu-hook.capabilities", "host-libraries") }
	s.contains(asking().Sh(script), folder+"/libhsa-runtime64.so.1.", "\n/usr/lib/libnuma.so.1\n", "ROCk module")

	// An image's own ROCm stays, even then.
	s.image = s.SmallImage()
	s.image.AddLibrary("/opt/rocm/lib/libhsa-runtime64.so.1", library("libhsa-runtime64.so.1", "the image's"))
	s.image.Ldconfig("/opt/rocm/lib")
	s.image.Write("/usr/bin/rocminfo", "#!/bin/sh\necho its own\n")
	s.want(asking().Sh("probe load libhsa-runtime64.so.1; rocminfo"), "the image's", "its own")
}

func TestAGeneralLibraryThatTheImageCouldNotLoadStaysOut(t *testing.T) {
	s := newScene(t)
	s.amdHost()
	s.host.AddLibrary("/opt/rocm/lib/libhsa-runtime64.so.1.5", testbed.Binary{SONAME: "libhsa-runtime64.so.1", Needs: []string{"libnuma.so.1"}})
	s.host.Write("/usr/lib64/libnuma.so.1", s.needingNewerGlibc(testbed.Binary{Source: "driver.c", SONAME: "libnuma.so.1"}))
	c := s.gpu().Annotate("gpu-hook.capabilities", "host-libraries")
	s.want(c.Sh("probe load libhsa-runtime64.so.1 libnuma.so.1"), "absent", "absent")
	s.contains(c.Log(), "libnuma.so.1 needs GLIBC_9.")
}

func TestIntelsRealPackages(t *testing.T) {
	s := newScene(t)
	s.host = s.EmptyHost()
	s.host.AddDRM(0, 0, "0x8086", "i915")
	s.AddPackages(s.host.Tree, "intel")
	s.AddLoaders(s.image)
	c := s.gpu().Annotate("gpu-hook.capabilities", "host-libraries")
	s.contains(c.Sh("probe file libze_loader.so.1 libze_intel_gpu.so.1"), folder+"/libze_loader.so.1.", folder+"/libze_intel_gpu.so.1.")
	s.contains(s.opened(c), "calling init: "+folder+"/libigdrcl.so")
}

func TestOneVendorsRouteLeavesTheOthersRequestAlone(t *testing.T) {
	s := newScene(t)
	s.host.AddAMD(3, 0)
	tools := s.Tree("tools")
	tools.Write("nvidia-cdi-hook", "#!/bin/sh\n")

	granted := s.plain().Ask(testbed.UUID(1))
	granted.Linux.Devices = append(granted.Linux.Devices, specs.LinuxDevice{Path: "/dev/dri/renderD128", Type: "c", Major: 226, Minor: 128})
	s.want(s.openable(granted), "1")
	s.refused(granted.Ask("GPU-nonsense"), "unknown GPU")

	docker := s.plain().Setenv("NVIDIA_VISIBLE_DEVICES=0", "AMD_VISIBLE_DEVICES=all")
	(*docker.Prestart())[0].Args[0] = "/usr/local/bin/nvidia-container-runtime-hook"
	s.want(s.openable(docker)+s.renderNodes(docker), "2")

	beside := s.plain().Ask("amd/all,nvidia/all")
	beside.Hooks.CreateContainer = []specs.Hook{{Path: tools.Path("nvidia-cdi-hook")}}
	s.want(s.openable(beside)+s.renderNodes(beside), "128")
}

func TestASitesManifestWithNoLibrary(t *testing.T) {
	s := newScene(t)
	s.host.AddAMD(3, 0)
	s.host.Write("/etc/OpenCL/vendors/mesa.icd", "libMesaOpenCL.so.1\n")
	s.host.Write(configFile, `add = ["/etc/OpenCL/vendors/mesa.icd"]`)
	c := s.plain().Ask("amd/all")
	c.Root.Readonly = true
	s.want(c.Sh("cat /etc/OpenCL/vendors/mesa.icd"), "libMesaOpenCL.so.1")
}
