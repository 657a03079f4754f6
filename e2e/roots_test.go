package e2e

import (
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/gpu-hook/gpu-hook/e2e/testbed"
)

const laterVersion = "590.20.03"

func TestAWritableRootGainsOnlyLinksAndLoaderFiles(t *testing.T) {
	s := newScene(t)
	before := s.image.Snapshot()
	s.gpu().Setenv("NVIDIA_DRIVER_CAPABILITIES=all").Sh("cuda-app")
	after := s.image.Snapshot()
	var others []string
	for _, path := range changes(before, after) {
		holdsALink := slices.ContainsFunc(changes(before, after), func(other string) bool { return strings.HasPrefix(other, path+"/") })
		if !strings.Contains(after[path], " -> "+folder+"/") && !holdsALink {
			others = append(others, path)
		}
	}
	s.want(strings.Join(others, "\n"), "/etc/ld.so.cache", "/etc/ld.so.conf.d/00-gpu-hook.conf", folder)

	defer s.unchanged(s.image)()
	s.gpu().Setenv("NVIDIA_DRIVER_CAPABILITIES=all").Sh("cuda-app")
}

func TestAReadOnlyRootIsNeverWritten(t *testing.T) {
	const script = "cuda-app; nvidia-smi; probe load libcuda.so; echo x 2>&1 >/usr/local/sbin/x || true"
	onEachRuntime(t, func(s *scene) {
		marked := s.gpu()
		marked.Root.Readonly = true
		squashed := s.gpu()
		squashed.Root.Path = s.Squash(s.image).Root
		defer s.unchanged(s.image)()
		for _, c := range []*testbed.Container{marked, squashed} {
			s.contains(c.Sh(script), "CUDA sees 3 GPUs\n", "simulated nvidia-smi", version+"\n", "Read-only file system")
		}
	})
}

func TestAShadowedFolderKeepsItsEntriesAndVolumes(t *testing.T) {
	onEachRuntime(t, func(s *scene) {
		s.image.Remove("/etc/ld.so.cache")
		s.image.Write("/etc/app/settings", "kept\n")
		s.image.Link("/etc/settings", "app/settings")
		s.image.Mkdir("/etc/app/data")
		s.image.Write("/etc/hosts", "")
		volume := s.Tree("volume")
		volume.Write("hosts", "bound\n")
		c := s.gpu().Volume(volume.Path("hosts"), "/etc/hosts").Volume(volume.Mkdir("data"), "/etc/app/data")
		c.Root.Readonly = true
		defer s.unchanged(s.image)()
		output := c.Sh("cuda-app; cat /etc/settings /etc/hosts; echo new >/etc/app/data/x; echo x 2>&1 >/etc/app/settings || true")
		s.contains(output, "CUDA sees 3 GPUs\nkept\nbound\n", "Read-only file system")
		s.want(volume.Read("data/x"), "new\n")
	})
}

func TestNothingIsCreatedInAVolume(t *testing.T) {
	type layout struct {
		volume   string
		readOnly bool
		prepare  func(*scene)
	}
	each(t, map[string]layout{
		"/etc":                {volume: "/etc"},
		"/etc with no cache":  {volume: "/etc", prepare: func(s *scene) { s.image.Remove("/etc/ld.so.cache") }},
		"the cache alone":     {volume: "/etc/ld.so.cache"},
		"ld.so.conf.d":        {volume: "/etc/ld.so.conf.d"},
		"/usr":                {volume: "/usr"},
		"/usr/local":          {volume: "/usr/local"},
		"/usr/lib, read-only": {volume: "/usr/lib", readOnly: true},
	}, func(s *scene, l layout) {
		if l.prepare != nil {
			l.prepare(s)
		}
		source := s.Tree("volume")
		testbed.Run("cp", "-a", s.image.Path(l.volume), source.Path("copy")).OK(s)
		defer s.unchanged(source)()
		c := s.gpu().Volume(source.Path("copy"), l.volume)
		c.Root.Readonly = l.readOnly
		s.want(c.Sh("cuda-app"), "CUDA sees 3 GPUs")
	})
}

func TestAHostBoundDevGainsNothing(t *testing.T) {
	s := newScene(t)
	dev := s.Tree("dev")
	s.Mount("tmpfs", dev.Root, "tmpfs", 0, "mode=755")
	testbed.Run("cp", "-a", s.host.Path("/dev")+"/.", "/dev/null", dev.Root).OK(s)
	dev.Mkdir("shm")
	bound := func() *testbed.Container {
		c := s.gpu()
		c.Mounts = c.Mounts[:1]
		c.Root.Readonly = true
		return c.Volume(dev.Root, "/dev")
	}
	check := s.unchanged(dev, s.image)
	s.want(bound().Sh("cuda-app"), "CUDA sees 3 GPUs")
	check()

	dev.Remove("nvidia1")
	defer s.unchanged(dev)()
	s.refused(bound(), "/dev/nvidia1 cannot be added", "mount a tmpfs on /dev")
}

func TestTheDriverSurvivesLdconfig(t *testing.T) {
	each(t, map[string]func(testbed.Tree){
		"a usual image":          func(testbed.Tree) {},
		"no ld.so.conf":          func(image testbed.Tree) { image.Remove("/etc/ld.so.conf", "/etc/ld.so.conf.d") },
		"a conf with no include": func(image testbed.Tree) { image.Write("/etc/ld.so.conf", "/usr/local/lib\n") },
		"a relative include":     func(image testbed.Tree) { image.Write("/etc/ld.so.conf", "include ld.so.conf.d/*.conf\n") },
	}, func(s *scene, prepare func(testbed.Tree)) {
		prepare(s.image)
		s.want(s.gpu().Sh("ldconfig 2>&1; cuda-app"), "CUDA sees 3 GPUs")
	})
}

// Where the cache alone will not keep the driver loadable, the library folder gets links.
func TestALibraryOfTheImageIsNeverReplacedByALink(t *testing.T) {
	each(t, map[string]func(*scene, *testbed.Container){
		"a conf with no include":         func(s *scene, _ *testbed.Container) { s.image.Write("/etc/ld.so.conf", "/usr/local/lib\n") },
		"ld.so.conf.d in a volume":       func(s *scene, c *testbed.Container) { c.Volume(s.Tree("volume").Root, "/etc/ld.so.conf.d") },
		"/etc in a volume with no cache": func(s *scene, c *testbed.Container) { c.Volume(s.Tree("volume").Root, "/etc") },
	}, func(s *scene, prepare func(*scene, *testbed.Container)) {
		own := testbed.SystemFolder + "/libcuda.so.1"
		s.image.AddLibrary(own, library("libcuda.so.1", "the image's"))
		c := s.gpu()
		prepare(s, c)
		s.want(c.Sh("probe load libcuda.so.1 "+own), version, version)
		s.want(s.plain().Sh("probe load "+own), "the image's")
	})
}

// The package ships the paths that NVIDIA's hook mounts over, in this driver's
// version and in a later one.
func TestDpkgInstallsADriverPackageAndOursStillLoads(t *testing.T) {
	s := newScene(t)
	deb := testbed.Host{Tree: s.Tree("deb")}
	deb.InstallLibraries(testbed.SystemFolder, laterVersion)
	deb.Write(testbed.SystemFolder+"/libnvidia-ml.so."+version, testbed.Compile(s, library("libnvidia-ml.so.1", "package")))
	deb.Write("/usr/bin/nvidia-smi", "#!/bin/sh\necho the package's\n")
	deb.Write("/DEBIAN/control", "Package: other-driver\nVersion: 1\nArchitecture: all\nMaintainer: gpu-hook\nDescription: test\n")
	deb.Write("/DEBIAN/postinst", "#!/bin/sh\nldconfig\n")
	testbed.Run(testbed.Find(s, "dpkg-deb"), "--build", deb.Root, s.image.Path("/tmp/other.deb")).OK(s)
	s.image.AddPrograms("dpkg", "dpkg-deb", "dpkg-split", "tar", "rm", "diff")
	s.image.Link("/usr/bin/start-stop-daemon", "true")
	s.image.Write("/var/lib/dpkg/status", "")

	s.want(s.gpu().Sh("dpkg -i /tmp/other.deb >&2; probe load libcuda.so.1 libnvidia-ml.so.1; nvidia-smi"),
		version, version, "simulated nvidia-smi, NVML "+version+", 3 GPUs")
}

func TestASavedImageRunsWithoutAGPUAndWithALaterDriver(t *testing.T) {
	each(t, map[string]string{"as it started": "true", "after ldconfig": "ldconfig"}, func(s *scene, inside string) {
		s.image.AddLibrary("/opt/stubs/libcuda.so.1", library("libcuda.so.1", "the image's"))
		s.image.Write("/etc/ld.so.conf.d/stubs.conf", "/opt/stubs\n")
		s.image.Ldconfig()
		s.want(s.gpu().Sh(inside+"; probe load libcuda.so.1"), version)

		saved := s.Tree("saved")
		testbed.Run("cp", "-a", s.image.Root+"/.", saved.Root).OK(s)
		s.image = saved
		s.want(s.plain().WithoutHook().Sh("probe load libcuda.so.1 libnvidia-ml.so.1; command -v nvidia-smi || echo none"), "the image's", "absent", "none")
		s.want(s.gpu().Setenv("NVIDIA_DRIVER_CAPABILITIES=utility").Sh("probe load libcuda.so.1"), "the image's")

		s.host = s.EmptyHost()
		s.host.LoadModule(laterVersion, 0)
		s.host.InstallLibraries(testbed.SystemFolder, laterVersion)
		for _, readOnly := range []bool{true, false} {
			c := s.gpu()
			c.Root.Readonly = readOnly
			output := c.Sh("probe load libcuda.so.1 libnvidia-gpucomp.so." + laterVersion + "; ldconfig -p")
			s.contains(output, laterVersion+"\n"+laterVersion+"\n")
			s.lacks(output, version)
		}
		s.want(s.plain().WithoutHook().Sh("ldconfig 2>&1; probe load libcuda.so.1"), "the image's")
	})
}

func TestARootThatOnlyTheFileSystemProtects(t *testing.T) {
	s := newScene(t)
	s.Mount(s.image.Root, s.image.Root, "", unix.MS_BIND, "")
	s.Mount("", s.image.Root, "", unix.MS_BIND|unix.MS_REMOUNT|unix.MS_RDONLY, "")
	s.want(s.gpu().Sh("cuda-app"), "CUDA sees 3 GPUs")
}
