package e2e

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/gpu-hook/gpu-hook/e2e/testbed"
)

const (
	vulkanManifest = "/usr/share/vulkan/icd.d/nvidia_icd.json"
	eglManifest    = "/usr/share/glvnd/egl_vendor.d/10_nvidia.json"
)

// opened returns the files that the three real loaders open, going by the manifests.
func (s *scene) opened(c *testbed.Container) string {
	return c.Sh("for api in vulkan egl opencl; do LD_DEBUG=libs,files graphics $api 2>&1 || true; done")
}

func TestTheRealLoadersFindTheDriverThroughItsManifests(t *testing.T) {
	type layout struct {
		host     func(*scene)
		readOnly bool
	}
	absolute := func(library string) string {
		return `{"file_format_version": "1.0.0", "ICD": {"library_path": "/usr/lib64/` + library + `", "api_version": "1.3.242"}}`
	}
	rhel := func(s *scene) {
		s.host.Write("/usr/share/vulkan/icd.d/nvidia_icd.i686.json", absolute("wrong.so"))
		s.host.Write("/usr/share/vulkan/icd.d/nvidia_icd.x86_64.json", absolute("libGLX_nvidia.so.0"))
		s.host.Write("/etc/glvnd/egl_vendor.d/10_nvidia.json", absolute("libEGL_nvidia.so.0"))
		s.host.Write("/etc/OpenCL/vendors/nvidia.icd", "/usr/lib64/libnvidia-opencl.so.1\n")
	}
	each(t, map[string]layout{
		"absolute paths":            {host: rhel},
		"absolute paths, read-only": {host: rhel, readOnly: true},
		"a host with no manifests":  {host: func(*scene) {}},
		"an image with stale ones": {host: func(s *scene) {
			s.image.Write("/etc/vulkan/icd.d/nvidia_icd.json", absolute("libGLX_nvidia.so.470.1"))
			s.image.Write(eglManifest, "")
		}},
	}, func(s *scene, l layout) {
		s.AddLoaders(s.image)
		l.host(s)
		s.image.AddLibrary("/usr/lib/libother.so.1", library("libother.so.1", ""))
		s.image.Write("/usr/share/vulkan/icd.d/other.json", strings.Replace(absolute("libother.so.1"), "lib64", "lib", 1))
		s.image.Write("/etc/OpenCL/vendors/other.icd", "libother.so.1\n")
		c := s.gpu().Annotate("gpu-hook.capabilities", "compute,graphics")
		c.Root.Readonly = l.readOnly
		for range 2 {
			opened := s.opened(c)
			s.contains(opened, "gpu-hook/libGLX_nvidia.so.0", "gpu-hook/libEGL_nvidia.so.0", "gpu-hook/libnvidia-opencl.so.1", "/libother.so.1")
			s.lacks(opened, "wrong.so", "470.1")
		}
		s.want(c.Sh("ls /usr/share/vulkan/icd.d/nvidia* /etc/vulkan/icd.d/nvidia* 2>/dev/null | while read x; do echo one; done"), "one")
		// A saved image's loaders pass over the links that now lead nowhere.
		s.contains(s.opened(s.plain().WithoutHook()), "/libother.so.1")
	})
}

func TestMesasRealManifestsStayInPlace(t *testing.T) {
	s := newScene(t)
	s.AddPackages(s.image, "mesa")
	s.AddLoaders(s.image)
	for _, readOnly := range []bool{true, false} {
		c := s.gpu().Annotate("gpu-hook.capabilities", "compute,graphics")
		c.Root.Readonly = readOnly
		s.contains(s.opened(c), "libvulkan_radeon.so", "libEGL_mesa.so.0", "libMesaOpenCL.so.1",
			"gpu-hook/libGLX_nvidia.so.0", "gpu-hook/libEGL_nvidia.so.0", "gpu-hook/libnvidia-opencl.so.1")
	}
}

func TestOpenCLNeedsOnlyCompute(t *testing.T) {
	s := newScene(t)
	s.AddLoaders(s.image)
	c := s.gpu()
	c.Root.Readonly = true
	opened := s.opened(c)
	s.contains(opened, "gpu-hook/libnvidia-opencl.so.1")
	s.lacks(opened, "libGLX_nvidia")
}

func TestGraphicsWithDebiansRealPackages(t *testing.T) {
	s := newScene(t)
	loaded, _ := s.addDebianDrivers()
	s.host.LoadModule(loaded)
	s.host.AddDRM(1, 3, "0x10de", "nvidia")
	s.host.AddDRM(2, 4, "0x10de", "nvidia")
	s.host.Node("/dev/nvidia-modeset", 195, 254)
	s.image.AddLibrary("/usr/lib/libEGL.so.1", library("libEGL.so.1", "the image's"))
	c := s.plain().Ask("1").Annotate("gpu-hook.capabilities", "display")
	s.contains(c.Sh("cat "+vulkanManifest+" "+eglManifest+" /usr/share/egl/*/*gbm.json /usr/share/vulkan/implicit_layer.d/*"),
		s.host.Read(vulkanManifest), "libEGL_nvidia.so.0", "libnvidia-egl-gbm.so.1", "VK_LAYER_NV_optimus")
	s.want(c.Sh("probe file "+testbed.SystemFolder+"/gbm/nvidia-drm_gbm.so libEGL_nvidia.so.0; probe load libEGL.so.1; ls /dev/dri/by-path; probe open /dev/dri/by-path/* /dev/nvidia-modeset"),
		folder+"/libnvidia-allocator.so."+loaded, folder+"/libEGL_nvidia.so."+loaded, "the image's",
		"pci-"+testbed.PCI(1)+"-card", "pci-"+testbed.PCI(1)+"-render", "allowed", "allowed", "allowed")
	s.want(s.plain().Ask("1").Sh("probe make 226:131 195:254"), "denied", "denied")
}

// addSlices cuts GPU 1 in three, and returns the minors of all their nodes.
func (s *scene) addSlices() (minors []uint32) {
	for _, instance := range [][2]uint32{{2, 0}, {2, 1}, {10, 0}} {
		gi, ci := s.host.AddSlice(0, instance[0], instance[1])
		minors = append(minors, gi, ci)
	}
	listing := "GPU 0: NVIDIA H100 (UUID: " + testbed.UUID(2) + ")\nGPU 1: NVIDIA H100 (UUID: " + testbed.UUID(0) + ")\n" +
		"  MIG 1c.2g.20gb  Device  0: (UUID: MIG-aaaa)\n  MIG 1c.2g.20gb  Device  1: (UUID: MIG-bbbb)\n  MIG 1g.10gb     Device  2: (UUID: MIG-cccc)\n"
	s.host.Write("/usr/bin/nvidia-smi", testbed.Compile(s, testbed.Binary{Source: "nvidia-smi.c", Needs: []string{"libnvidia-ml.so.1"}, Flags: []string{"-DLISTING=" + strconv.Quote(listing)}}))
	return slices.Compact(slices.Sorted(slices.Values(minors)))
}

func TestMIGSlicesGetExactlyTheirNodes(t *testing.T) {
	onEachRuntime(t, func(s *scene) {
		script := "probe make 195:0 195:1"
		for _, minor := range s.addSlices() {
			script += fmt.Sprint(" ", testbed.CapsMajor, ":", minor)
		}
		// After the two GPUs come instance 2, its two compute instances, instance 10 and its one.
		for request, want := range map[string]string{
			"1:0": "+- ++- --", "1:1": "+- +-+ --", "MIG-CCCC": "+- --- ++", "MIG-" + testbed.UUID(0) + "/2/1,1:2": "+- +-+ ++", "1": "+- +++ ++", "2": "-+ --- --",
		} {
			got := strings.NewReplacer("allowed", "+", "denied", "-", "\n", "").Replace(s.plain().Ask(request).Sh(script))
			s.want(request+" "+got, request+" "+strings.ReplaceAll(want, " ", ""))
		}
		s.contains(s.cli("list").OK(s), "1:2", "MIG-cccc")
		s.contains(s.cli("cdi").OK(s), `"1:2"`, `"MIG-bbbb"`)
		s.refused(s.plain().Ask("1:3"), "unknown MIG slice")
		s.want(withNode(s.plain(), 0).Ask("1:0").Sh("ls /dev/nvidia-caps 2>/dev/null || echo none"), "none")
	})
}

func TestMIGNodesInAnotherDev(t *testing.T) {
	s := newScene(t)
	_, ci := s.host.AddSlice(0, 7, 0)
	const root = "/run/nvidia/driver"
	s.host.Mkdir(root + "/dev")
	for _, moved := range []string{"/usr", "/dev/nvidia0", "/dev/nvidiactl"} {
		testbed.Must(s, os.Rename(s.host.Path(moved), s.host.Path(root+moved)))
	}
	s.want(s.plain().Ask("1:0").Sh("cuda-app; probe open /dev/nvidia-caps/*"), "CUDA sees 1 GPUs", "allowed", "allowed")
	s.host.Remove(fmt.Sprint("/dev/nvidia-caps/nvidia-cap", ci))
	s.refused(s.plain().Ask("1:0"), fmt.Sprint("nvidia-cap", ci, " is missing"), "gpu-hook prepare")
}

func TestExtrasComeOnlyOnRequest(t *testing.T) {
	type extra struct{ variable, node string }
	each(t, map[string]extra{
		"IMEX":        {"NVIDIA_IMEX_CHANNELS=5", "/dev/nvidia-caps-imex-channels/channel5"},
		"NVSwitch":    {"NVIDIA_NVSWITCH=enabled", "/dev/nvidia-nvswitch0"},
		"GDS":         {"NVIDIA_GDS=enabled", "/dev/nvidia-fs3"},
		"GDRCopy":     {"NVIDIA_GDRCOPY=enabled", "/dev/gdrdrv"},
		"InfiniBand":  {"NVIDIA_MOFED=enabled", "/dev/infiniband/uverbs0"},
		"MIG config":  {"NVIDIA_MIG_CONFIG_DEVICES=all", "/dev/nvidia-caps/nvidia-cap1"},
		"MIG monitor": {"NVIDIA_MIG_MONITOR_DEVICES=all", "/dev/nvidia-caps/nvidia-cap2"},
	}, func(s *scene, e extra) {
		asking := func(c *testbed.Container) *testbed.Container {
			c.Process.Capabilities.Bounding = append(c.Process.Capabilities.Bounding, "CAP_SYS_ADMIN")
			return c.Setenv("NVIDIA_VISIBLE_DEVICES=all", e.variable)
		}
		s.refused(asking(s.plain()), "is missing on the host")
		s.host.Node(e.node, 500, 5)
		s.host.Node("/dev/nvidia-caps-imex-channels/channel6", 500, 6)
		script := "probe open " + e.node + "; probe make 500:5 500:6"
		s.want(asking(s.plain()).Sh(script), "allowed", "allowed", "denied")
		s.want(asking(s.gpu()).Sh(script), "absent", "denied", "denied")
		s.want(s.gpu().Setenv("NVIDIA_DRIVER_CAPABILITIES=all", "CUDA_VERSION=10.0").Sh(script), "absent", "denied", "denied")
		s.want(asking(withNode(s.plain(), 0)).Sh(script), "absent", "denied", "denied")
	})
}

func TestDaemonsSockets(t *testing.T) {
	s := newScene(t)
	s.image.Link("/var/run", "/run")
	s.image.Mkdir("/run")
	s.listen("/run/nvidia-persistenced/socket")
	testbed.Must(s, os.Chmod(s.host.Mkdir("/run/nvidia-fabricmanager"), 0o700))
	const script = "for daemon in persistenced fabricmanager; do stat -L -c %F /var/run/nvidia-$daemon/socket 2>/dev/null || echo absent; done"
	s.want(s.gpu().Sh(script), "socket", "absent")
	s.want(s.plain().Ask("none").Sh(script), "absent", "absent")

	s.host.Write("/proc/driver/nvidia-nvswitch/devices/0000:05:00.0/information", "")
	s.contains(s.cli("doctor").OK(s), "error 802")
	s.listen("/run/nvidia-fabricmanager/socket")
	c := s.gpu()
	c.Root.Readonly = true
	c.Mounts = append(c.Mounts, specs.Mount{Destination: "/run", Type: "tmpfs", Source: "tmpfs"})
	s.want(c.Sh(script), "socket", "socket")
	s.lacks(s.cli("doctor").OK(s), "error 802")
}

func TestMPSIsOnlyOnRequest(t *testing.T) {
	s := newScene(t)
	s.listen("/tmp/nvidia-mps/control")
	const script = "ls /tmp/nvidia-mps/ 2>/dev/null || echo absent"
	s.want(s.gpu().Setenv("NVIDIA_DRIVER_CAPABILITIES=all").Sh(script), "absent")

	// Any user of the host can make that name, and the folder is bound writable.
	s.host.Link("/tmp/nvidia-mps", "/usr")
	s.refused(s.gpu().Annotate("gpu-hook.capabilities", "mps"), "it is a link")

	s.listen("/srv/mps/elsewhere")
	testbed.Must(s, os.Chown(s.host.Path("/srv/mps"), 1000, 1000))
	s.host.Write("/etc/gpu-hook/config.toml", `mps_folder = "/srv/mps"`)
	c := s.gpu().Annotate("gpu-hook.capabilities", "mps")
	s.want(c.Sh("cuda-app; echo >/tmp/nvidia-mps/client; "+script), "CUDA sees 3 GPUs", "client", "elsewhere")
	s.contains(c.Log(), "--ipc=host", "user 1000's")
}

func TestWithNoGPUAnExtraBringsNoFiles(t *testing.T) {
	s := newScene(t)
	s.host.Write("/run/udev/data/b8:0", "")
	s.want(s.plain().Ask("none").Annotate("gpu-hook.capabilities", "gds").Sh("ls /run/udev 2>/dev/null || echo absent"), "absent")
}

func TestAReadOnlyImageGetsGBMsPlugInOnlyIfItHasGBM(t *testing.T) {
	s := newScene(t)
	c := s.gpu().Annotate("gpu-hook.capabilities", "graphics")
	c.Root.Readonly = true
	if s.mountsOf(c)[testbed.SystemFolder] != nil {
		t.Error("the library folder is shadowed")
	}
	s.image.AddLibrary(testbed.SystemFolder+"/libgbm.so.1", library("libgbm.so.1", ""))
	s.image.Ldconfig()
	s.want(c.Sh("probe load "+testbed.SystemFolder+"/gbm/nvidia-drm_gbm.so"), version)
}
