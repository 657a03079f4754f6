package e2e

import (
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/gpu-hook/gpu-hook/e2e/testbed"
)

const (
	compat    = "/usr/local/cuda/compat"
	loadThree = "probe load libcuda.so.1 libnvidia-ptxjitcompiler.so.1 libnvidia-ml.so.1"
)

// probeWith builds the probe with further linker flags.
func (s *scene) probeWith(flags ...string) string {
	return testbed.Compile(s, testbed.Binary{Source: "probe.c", Flags: append([]string{"-ldl"}, flags...)})
}

// routes are the ways in which a folder of the image comes before the driver.
// Each returns the command that loads libcuda.
var routes = map[string]func(s *scene, c *testbed.Container, folder string) []string{
	"the cache": func(s *scene, _ *testbed.Container, folder string) []string {
		s.image.Ldconfig("-X", folder)
		return nil
	},
	"an early ld.so.conf.d file": func(s *scene, _ *testbed.Container, folder string) []string {
		s.image.Write("/etc/ld.so.conf.d/00-compat.conf", "# first\n"+folder+"/\n")
		return nil
	},
	"a late ld.so.conf.d file": func(s *scene, _ *testbed.Container, folder string) []string {
		s.image.Write("/etc/ld.so.conf.d/000_cuda.conf", folder+"\n")
		return nil
	},
	"ld.so.conf itself": func(s *scene, _ *testbed.Container, folder string) []string {
		s.image.Write("/etc/ld.so.conf", folder+"\ninclude /etc/ld.so.conf.d/*.conf\n")
		return nil
	},
	"LD_LIBRARY_PATH": func(_ *scene, c *testbed.Container, folder string) []string {
		c.Setenv("LD_LIBRARY_PATH=/absent:" + folder)
		return nil
	},
	"LD_LIBRARY_PATH's empty item, read-only": func(_ *scene, c *testbed.Container, folder string) []string {
		c.Setenv("LD_LIBRARY_PATH=/absent:").Process.Cwd, c.Root.Readonly = folder, true
		return nil
	},
	"RPATH with $ORIGIN, through a link": func(s *scene, _ *testbed.Container, folder string) []string {
		s.image.Write("/opt/app/bin/app", s.probeWith("-Wl,--disable-new-dtags,-rpath,$ORIGIN/../lib"))
		s.image.Link("/opt/app/lib", folder)
		s.image.Link("/usr/local/bin/app", "/opt/app/bin/app")
		return []string{"app", "load", "libcuda.so.1"}
	},
	"a script's interpreter's RUNPATH": func(s *scene, _ *testbed.Container, folder string) []string {
		s.image.Write("/usr/bin/python", s.probeWith("-Wl,--enable-new-dtags,-rpath,"+folder))
		s.image.Write("/entry", "#!/usr/bin/python load\n")
		return []string{"/entry", "libcuda.so.1"}
	},
}

func TestTheHostsLibcudaBeatsEveryCopyByEveryRoute(t *testing.T) {
	const folder = "/opt/cuda-compat"
	copies := map[string]func(testbed.Tree){
		"a stub": func(image testbed.Tree) {
			image.AddLibrary(folder+"/libcuda.so", library("libcuda.so.1", "stub"))
		},
		"an older compat library": func(image testbed.Tree) { image.AddCompat(folder, "575.57.08", "12.9", "535", "570") },
		"debris": func(image testbed.Tree) {
			image.Write(folder+"/libcuda.so.535.1", "")
			image.Link(folder+"/libcuda.so.1", "libcuda.so.535.1")
		},
	}
	each(t, routes, func(s *scene, route func(*scene, *testbed.Container, string) []string) {
		for name, add := range copies {
			s.image = s.SmallImage()
			add(s.image)
			c := s.gpu()
			command := route(s, c, folder)
			check := s.unchanged(testbed.Tree{T: s, Root: s.image.Path(folder)})
			if command == nil {
				command = []string{"sh", "-c", "probe load libcuda.so.1; ldconfig 2>/dev/null; probe load libcuda.so.1 libcuda.so"}
			}
			output := c.Run(command...).OK(s)
			if command[0] == "/entry" {
				output = strings.TrimPrefix(output, "absent\n") // the probe is given the script too
			}
			for line := range strings.SplitSeq(output, "\n") {
				s.want(name+": "+line, name+": "+version)
			}
			check()
		}
	})
}

func TestABakedInDriverLosesEvenIfNewer(t *testing.T) {
	s := newScene(t)
	s.image.AddCompat(testbed.SystemFolder, "595.45.04", "13.2", "580")
	s.image.Ldconfig()
	s.want(s.gpu().Sh(loadThree+"; ldconfig; probe load libcuda.so.1"), version, version, version, version)
	s.want(s.gpu().Setenv("LD_LIBRARY_PATH="+testbed.SystemFolder).Sh(loadThree), version, version, version)
}

func TestTheRealStubIsCovered(t *testing.T) {
	onEachRuntime(t, func(s *scene) {
		s.AddToolkit(s.image)
		s.image.Link(testbed.Stubs+"/libcuda.so.1", "libcuda.so")
		stubFirst := "LD_LIBRARY_PATH=" + testbed.Stubs
		s.want(s.gpu().WithoutHook().Setenv(stubFirst).Sh("cuda-app"), "cuInit failed with error 34")
		s.want(s.gpu().Setenv(stubFirst).Sh("cuda-app"), "CUDA sees 3 GPUs")
	})
}

func TestACopyInAVolumeIsCoveredOnlyInTheContainer(t *testing.T) {
	s := newScene(t)
	volume := s.Tree("volume")
	s.Mount("tmpfs", volume.Root, "tmpfs", 0, "")
	s.Mount("", volume.Root, "", unix.MS_SHARED, "")
	volume.AddLibrary("libcuda.so.1", library("libcuda.so.1", "stub"))
	defer s.unchanged(volume)()
	with := func(propagation string) *testbed.Container {
		c := s.gpu().Volume(volume.Root, "/env", propagation).Setenv("LD_LIBRARY_PATH=/env")
		c.Linux.RootfsPropagation = "rshared"
		return c
	}
	s.want(with("rslave").Sh("probe load libcuda.so.1"), version)

	shared := with("rshared")
	s.want(shared.Sh("probe load libcuda.so.1"), "stub")
	s.contains(shared.Log(), "a mount there would reach the host")
}

func TestWhenTheCompatLibraryWins(t *testing.T) {
	type layout struct {
		card          testbed.Card
		version       string
		branches      []string
		loserExplains string
	}
	each(t, map[string]layout{
		"newer, and lists the branch":   {testbed.H100, "595.45.04", []string{"570", "580"}, ""},
		"newer in the same branch":      {testbed.H100, "580.95.05", []string{"580"}, ""},
		"a later branch, with no note":  {testbed.H100, "590.1", nil, ""},
		"the same branch, with no note": {testbed.H100, "580.95.05", nil, "has no note"},
		"older":                         {testbed.H100, "575.57.08", []string{"580"}, "not newer"},
		"the same version":              {testbed.H100, version, []string{"580"}, "not newer"},
		"the branch is not listed":      {testbed.H100, "595.45.04", []string{"570", "590"}, "branches [570 590]"},
		"a consumer card":               {testbed.GeForce, "595.45.04", []string{"580"}, "does not cover the NVIDIA GeForce"},
		"a card that it has dropped":    {testbed.V100, "595.45.04", []string{"580"}, "no branch after 580"},
	}, func(s *scene, l layout) {
		s.host.AddGPU(1, 0, l.card)
		s.image.AddCompat(compat, l.version, "13.2", l.branches...)
		s.image.AddLibrary("/stubs/libcuda.so", library("libcuda.so.1", "stub"))
		winner := "compat " + l.version
		if l.loserExplains != "" {
			winner = version
		}
		for _, searchPath := range []string{"", compat, "/stubs"} {
			c := s.gpu().Setenv("LD_LIBRARY_PATH=" + searchPath)
			s.want(c.Sh(loadThree+"; ldconfig; "+loadThree), winner, winner, version, winner, winner, version)
			s.contains(s.cli("plan", c.Bundle.Root).OK(s), l.loserExplains)
		}
	})
}

func TestOnlyTheRequestedGPUsDecideOnCompat(t *testing.T) {
	s := newScene(t)
	s.host.AddGPU(1, 0, testbed.GeForce)
	s.image.AddCompat("/usr/local/cuda-13.1/compat", "590.1", "13.1", "580")
	s.image.AddCompat("/usr/local/cuda-13.2/compat/lib.real", "595.1", "13.2", "580")
	s.image.AddCompat("/usr/local/cuda-13.3/compat", "610.1", "13.3", "595")
	s.want(s.plain().Ask("0,2").Sh("probe load libcuda.so.1"), "compat 595.1")
	s.want(s.plain().Ask("0,1").Sh("probe load libcuda.so.1"), version)
	s.want(withNode(s.plain(), 1).Sh("probe load libcuda.so.1"), "compat 595.1")
	s.want(withNode(s.plain(), 0).Sh("probe load libcuda.so.1"), version)
}

func TestTheRealCompatPackages(t *testing.T) {
	s := newScene(t)
	const script = "probe file libcuda.so.1 libnvidia-nvvm.so.4 libnvidia-ml.so.1"
	with := func(source string) *testbed.Container {
		return s.gpu().Volume(source, compat, "ro").Setenv("LD_LIBRARY_PATH=" + compat)
	}
	s.want(with(s.RealCompat()).Setenv("NVIDIA_REQUIRE_CUDA=cuda>=13.2").Sh(script),
		compat+"/libcuda.so.595.45.04", compat+"/libnvidia-nvvm.so.595.45.04", folder+"/libnvidia-ml.so."+version)
	s.want(with(s.Unpacked("older-compat").Path("cuda-compat")).Sh(loadThree), version, version, version)

	// The real note does not list branch 550.
	s.host.LoadModule("550.1")
	s.host.InstallLibraries(testbed.SystemFolder, "550.1")
	s.want(with(s.RealCompat()).Sh(loadThree), "550.1", "550.1", "550.1")
}

func TestRequirements(t *testing.T) {
	s := newScene(t)
	const image = "NVIDIA_REQUIRE_CUDA=cuda>=13.2 brand=tesla,driver>=570,driver<571 brand=nvidia,driver>=580,driver<581"
	s.gpu().Setenv(image, "NVIDIA_REQUIRE_ARCH=arch>=9.0", "NVIDIA_REQUIRE_JETPACK=csv-mounts=all").Sh("cuda-app")
	s.refused(s.gpu().Setenv("NVIDIA_REQUIRE_ARCH=arch>=10"), "NVIDIA_REQUIRE_ARCH", "arch 9.0")
	s.refused(s.gpu().Setenv("NVIDIA_REQUIRE_X=memory>=4"), "unknown key")
	s.refused(s.gpu().Setenv("CUDA_VERSION=13.1.0"), "CUDA_VERSION", "cuda 13.0")

	s.image.AddCompat(compat, "595.45.04", "13.2", "580")
	s.gpu().Setenv("NVIDIA_REQUIRE_CUDA=cuda>=13.2").Sh("cuda-app")

	s.host.AddGPU(1, 0, testbed.GeForce)
	s.refused(s.gpu().Setenv(image), "13.2", "has cuda 13.0", "driver "+version, "GeForce", "2 other alternatives", "compat library cannot help", "NVIDIA_DISABLE_REQUIRE=1")
	s.want(s.gpu().Setenv(image, "NVIDIA_DISABLE_REQUIRE=true").Sh("probe load libcuda.so.1"), version)
	s.plain().Ask("none").Setenv("NVIDIA_REQUIRE_CUDA=cuda>=99").Sh("cuda-app")
}

func TestEachNameOfAHardLinkedStubIsCovered(t *testing.T) {
	s := newScene(t)
	s.image.Write("/stubs/libcuda.so", testbed.Compile(s, library("libcuda.so.1", "stub")))
	testbed.Must(s, os.Link(s.image.Path("/stubs/libcuda.so"), s.image.Path("/stubs/libcuda.so.1")))
	s.image.Link("/more/libcuda.so", "/stubs/libcuda.so")
	s.want(s.gpu().Setenv("LD_LIBRARY_PATH=/stubs:/more").Sh("probe load libcuda.so; probe load libcuda.so.1"), version, version)
	s.image.AddCompat(compat, "595.1", "13.2", "580")
	s.want(s.gpu().Setenv("LD_LIBRARY_PATH=/stubs:/more").Sh("probe load libcuda.so; probe load libcuda.so.1"), "compat 595.1", "compat 595.1")
}
