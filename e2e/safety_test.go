package e2e

import (
	"fmt"
	"math/rand/v2"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"github.com/gpu-hook/gpu-hook/e2e/testbed"
)

const secret = "the canary's secret"

// canary is a tree outside the root, with a file or a folder for each name that the hook touches.
func (s *scene) canary() testbed.Tree {
	canary := s.Tree("canary")
	for _, file := range []string{"file", "ld.so.conf", "ld.so.conf.d/x.conf", "lib/x", "bin/x", "local/bin/x", "gpu-hook/x", "OpenCL/vendors/x"} {
		canary.Write(file, secret+"\n")
	}
	canary.AddLibrary("libcuda.so.999.1", library("libcuda.so.1", secret))
	canary.Copy(s.image.Path("/etc/ld.so.cache"), "ld.so.cache")
	return canary
}

// keptOut wants a start to fail cleanly, or to show nothing of the canary but
// what a volume shows anyway.
func (s *scene) keptOut(c *testbed.Container, what string) {
	s.t.Helper()
	result := c.Setenv("NVIDIA_DRIVER_CAPABILITIES=all").Run("/safe/sh", "-c", "while read -r line; do echo $line; done </proc/self/mountinfo")
	if strings.Contains(result.Stderr, "goroutine ") || result.Err != nil && !strings.Contains(result.Stderr, "gpu-hook: ") && !strings.Contains(result.Stderr, "/safe/sh") {
		s.t.Errorf("%s: %v: %s", what, result.Err, result.Stderr)
	}
	for line := range strings.Lines(result.Stdout) {
		if fields := strings.Fields(line); strings.Contains(fields[3], "/canary") && fields[4] != "/volume" {
			s.t.Errorf("%s: a part of the canary is mounted: %s", what, line)
		}
	}
}

// addSafeShell gives the image a shell that needs nothing from /usr, /lib or /etc.
func (s *scene) addSafeShell() {
	s.image.Copy(testbed.Glibc(s), "/safe/libc.so.6")
	s.image.Copy(testbed.Interpreter(s), "/safe/ld.so")
	testbed.Run(testbed.Find(s, "patchelf"), "--set-interpreter", "/safe/ld.so", "--set-rpath", "/safe", "--output", s.image.Path("/safe/sh"), s.image.Path("/usr/bin/sh")).OK(s)
	testbed.Must(s, os.Chmod(s.image.Path("/safe/sh"), 0o755))
}

// touched is every path that a start reads, writes or mounts on.
var touched = []string{
	"/etc", "/etc/ld.so.cache", "/etc/.gpu-hook.new", "/etc/ld.so.conf", "/etc/ld.so.conf.d", "/etc/ld.so.conf.d/00-gpu-hook.conf", "/etc/OpenCL",
	"/etc/OpenCL/vendors/nvidia.icd", "/usr", "/usr/lib", folder, folder + "/libcuda.so.1", "/usr/lib/libcuda.so", "/usr/bin", "/usr/bin/nvidia-smi",
	"/usr/local", "/usr/local/bin", "/usr/local/sbin", "/usr/local/cuda", compat, "/usr/share", "/stubs", "/stubs/libcuda.so.1", testbed.SystemFolder + "/gbm",
}

// CVE-2024-0132, CVE-2024-0133 and CVE-2025-23267 each followed a link of the image's.
func TestLinksAtEveryPathLeadNowhereOutside(t *testing.T) {
	type way func(canary testbed.Tree, name string) string
	each(t, map[string]way{
		"absolute": func(canary testbed.Tree, name string) string { return canary.Path(name) },
		"dot-dot":  func(canary testbed.Tree, name string) string { return strings.Repeat("../", 12) + canary.Path(name) },
		"volume":   func(_ testbed.Tree, name string) string { return "/volume/" + name },
		"procfs":   func(canary testbed.Tree, name string) string { return "/proc/1/root" + canary.Path(name) },
	}, func(s *scene, target way) {
		canary := s.canary()
		s.addSafeShell()
		s.image.Mkdir("/volume")
		defer s.unchanged(canary, s.host.Tree)()
		for _, path := range touched {
			for i, name := range []string{".", "file", "absent", "libcuda.so.999.1"} {
				undo := s.layered()
				s.image.Link(path, target(canary, name))
				c := s.gpu().Setenv("LD_LIBRARY_PATH=/stubs:../../.."+canary.Root, "PATH=/usr/local/sbin:/usr/local/bin:/usr/bin:../../.."+canary.Root)
				if strings.HasPrefix(target(canary, name), "/volume") {
					c.Volume(canary.Root, "/volume")
				}
				c.Root.Readonly = i == 3
				s.keptOut(c, path+" -> "+name)
				undo()
			}
		}
	})
}

// CVE-2025-23359 and CVE-2024-45310 were races.
func TestATreeThatIsRenamedAtAnyStep(t *testing.T) {
	s := newScene(t)
	canary := s.canary()
	s.addSafeShell()
	s.image.AddLibrary("/stubs/libcuda.so.1", library("libcuda.so.1", "stub"))
	s.image.Mkdir("/volume")
	defer s.unchanged(canary, s.host.Tree)()
	s.atEachStep("", func(step int, script string) {
		defer s.layered()()
		// One in two leads into a volume, which the hook can reach and must not write.
		target := []string{canary.Root, "/volume"}[step%2]
		script += fmt.Sprintf("cd %s && for name in etc usr stubs; do mkdir moved-$name && cp -a $name moved-$name && rm -r $name && ln -s %s $name; done", s.image.Root, target)
		s.keptOut(s.meddle(s.gpu().Setenv("LD_LIBRARY_PATH=/stubs").Volume(canary.Root, "/volume"), step, script), fmt.Sprint("step ", step))
	})
}

// CVE-2025-31133 and CVE-2025-52565 swapped a source after it was checked.
func TestASourceThatIsSwappedIsNotMounted(t *testing.T) {
	each(t, map[string]string{"a library": testbed.SystemFolder + "/libcuda.so." + version, "a node": "/dev/nvidia0"}, func(s *scene, source string) {
		swap := fmt.Sprintf("ln -sf %s %s", s.canary().Path("file"), s.host.Path(source))
		s.refused(s.meddle(s.gpu(), afterDiscovery, swap), "was replaced after it was checked")
	})
}

func TestTheImageNeverChoosesASource(t *testing.T) {
	s := newScene(t)
	sources := func() []string {
		var roots []string
		for _, m := range s.mountsOf(s.gpu().Setenv("LD_LIBRARY_PATH=/stubs")) {
			if m.Mountpoint != "/" && strings.Contains(m.Root, "/image") {
				t.Errorf("%s of the image is mounted on %s", m.Root, m.Mountpoint)
			}
			if strings.Contains(m.Root, "/host") {
				roots = append(roots, m.Root)
			}
		}
		return roots
	}
	usual := sources()
	s.image.AddCompat(compat, "595.1", "13.2", "580")
	s.image.AddLibrary("/stubs/libcuda.so.1", library("libcuda.so.1", "stub"))
	s.image.Link(compat+"/libnvidia-nvvm.so.595.1", s.host.Path(testbed.SystemFolder+"/libGLX_nvidia.so.0"))
	for _, root := range sources() {
		if !slices.Contains(usual, root) {
			t.Errorf("the image brought in %s", root)
		}
	}
}

// CVE-2025-52881 and CVE-2026-41579 redirected writes, and /dev.
func TestNothingIsMountedOnTheKernelsFilesOrMadeInALinkedDev(t *testing.T) {
	s := newScene(t)
	s.image.Link("/stubs/libcuda.so.1", "/proc/sys/kernel/core_pattern")
	if mounts := s.mountsOf(s.gpu().Setenv("LD_LIBRARY_PATH=/stubs")); mounts["/proc/sys/kernel/core_pattern"] != nil {
		t.Error("a file of procfs is covered")
	}

	// The volume lands on /dev through the image's link, and is a tmpfs as /dev would be.
	dev := s.Tree("dev")
	s.Mount("tmpfs", dev.Root, "tmpfs", 0, "mode=755")
	s.image.Link("/data", "/dev")
	s.refused(s.gpu().Volume(dev.Root, "/data"), "/dev is not its own")
	s.lacks(fmt.Sprint(dev.Snapshot()), "nvidia", "gpu-hook")
}

func TestPipesDevicesAndHugeFilesAreRefused(t *testing.T) {
	each(t, map[string]func(*scene, string){
		"a pipe": func(s *scene, path string) {
			s.image.Remove(path)
			testbed.Must(s, unix.Mkfifo(s.image.Path(path), 0o644))
		},
		"a device": func(s *scene, path string) { s.image.Node(path, 1, 5) },
		"a folder": func(s *scene, path string) { s.image.Remove(path); s.image.Mkdir(path) },
		"procfs":   func(s *scene, path string) { s.image.Link(path, "/proc/version") },
		"a terabyte": func(s *scene, path string) {
			s.image.Write(path, "")
			testbed.Must(s, os.Truncate(s.image.Path(path), 1<<40))
		},
	}, func(s *scene, put func(*scene, string)) {
		for _, path := range []string{"/etc/ld.so.cache", "/etc/ld.so.conf", "/etc/ld.so.conf.d/0.conf"} {
			s.image = s.SmallImage()
			s.image.Write("/etc/ld.so.conf", "include /etc/ld.so.conf.d/0.conf\n")
			put(s, path)
			s.refused(s.gpu(), path, "remove it from the image")
		}
		// As a library, such a file is only not a library.
		s.image = s.SmallImage()
		s.image.Mkdir(compat)
		put(s, compat+"/libcuda.so.999.1")
		s.want(s.gpu().Sh("probe load libcuda.so.1"), version)
	})
}

func TestMalformedELFFilesInAnImage(t *testing.T) {
	s := newScene(t)
	s.image.AddCompat(compat, "595.1", "13.2", "580")
	sound := s.image.Read(compat + "/libcuda.so.595.1")
	random := rand.New(rand.NewPCG(6, 2))
	for range 40 {
		damaged := []byte(sound[:len(sound)-random.IntN(2)*random.IntN(len(sound)-1000)])
		for range 12 {
			damaged[4+random.IntN(900)] = []byte{0, 0xff, 0x7f, byte(random.Uint32())}[random.IntN(4)]
		}
		s.image.Write(compat+"/libcuda.so.595.1", string(damaged))
		s.gpu().Setenv("LD_LIBRARY_PATH=" + compat).Sh("true")
		s.lacks(s.cli("doctor", "--rootfs", s.image.Root, compat+"/libcuda.so.595.1").Stderr, "goroutine ")
	}
}

// CVE-2025-23266 had a hook load the image's code through its environment.
func TestAStartRunsNoProgramOpensNoGPUAndIgnoresItsEnvironment(t *testing.T) {
	s := newScene(t)
	s.host.AddAMD(3, 0)
	s.host.AddSlice(0, 1, 0)
	notes := s.Tree("notes")
	s.image.AddLibrary("/poison.so", testbed.Binary{SONAME: "poison.so", Flags: []string{"-Wl,-init,abort"}})
	c := s.gpu().Setenv("NVIDIA_DRIVER_CAPABILITIES=all")
	hook := &(*c.Prestart())[0]
	hook.Args = append([]string{
		"strace", "-f", "-o", notes.Path("trace"), "-e", "trace=%file,%process", "-E", "LD_PRELOAD=" + s.image.Path("/poison.so"),
		"-E", "NVIDIA_VISIBLE_DEVICES=none", "-E", "PATH=" + s.image.Path("/bin"), hook.Path,
	}, hook.Args[1:]...)
	hook.Path = testbed.Find(s, "strace")
	s.want(c.Sh("cuda-app"), "CUDA sees 3 GPUs")

	trace := notes.Read("trace")
	if programs := regexp.MustCompile(`execve(at)?\(`).FindAllString(trace, -1); len(programs) != 1 {
		t.Errorf("%d programs ran", len(programs))
	}
	opens := regexp.MustCompile(`open(at2?)?\(.*"[^"]*(nvidia(\d+|ctl|-uvm|-cap\d+)|kfd|renderD\d+|card\d+)".*`).FindAllString(trace, -1)
	for _, call := range opens {
		s.contains(call, "O_PATH")
	}
	if len(opens) < 8 {
		t.Errorf("the trace shows only %q", opens)
	}
	s.lacks(trace, "poison.so\", O_")
}

func TestAnImageThatAsksForAllGainsNothing(t *testing.T) {
	s := newScene(t)
	s.host.AddAMD(3, 0)
	specsFolder := s.Tree("cdi")
	s.cli("cdi", "--output", specsFolder.Root).OK(s)
	greedy := func() *testbed.Container {
		return s.gpu().Setenv("NVIDIA_VISIBLE_DEVICES=all", "AMD_VISIBLE_DEVICES=all", "NVIDIA_DRIVER_CAPABILITIES=all")
	}
	for _, c := range []*testbed.Container{greedy().Annotate("io.kubernetes.pod.namespace", "x"), greedy().UseCDI(specsFolder, "nvidia.com/gpu=none")} {
		s.want(s.openable(c)+s.renderNodes(c)+c.Sh("ls /dev/nvidia* /dev/kfd 2>/dev/null || true"), "")
	}
}

func TestAContainerInTheHostsMountNamespaceIsRefused(t *testing.T) {
	s := sceneOn(t, "crun", testbed.V1)
	c := s.gpu()
	c.Linux.Namespaces = slices.DeleteFunc(c.Linux.Namespaces, func(n specs.LinuxNamespace) bool { return n.Type == specs.MountNamespace })
	c.Mounts, c.Linux.MaskedPaths = c.Mounts[:1], nil
	s.refused(c, "shares the host's mount namespace")
	s.lacks(testbed.Tree{T: s, Root: "/"}.Read("/proc/thread-self/mountinfo"), folder)
}

func TestTheHostsOwnRootIsNeverWritten(t *testing.T) {
	s := newScene(t)
	c := s.gpu()
	c.Root.Path = "/"
	c.Save()
	steps := s.cli("plan", c.Bundle.Root).OK(s)
	s.contains(steps, "cover   /etc/ld.so.cache")
	s.lacks(steps, "write   /etc/ld.so", "/usr/bin/nvidia-smi  /")
}

func TestConfigurationThatOthersCanWriteIsRefused(t *testing.T) {
	each(t, map[string]string{
		"a file of the world's": "chmod o+w config.toml", "a group's folder": "chgrp 44 . && chmod g+w .", "a user's list": "chown 1000 lists/a.list", "open lists": "chmod 777 lists",
	}, func(s *scene, change string) {
		s.host.Write(configFile, "")
		s.host.Write(listsFolder+"a.list", "/etc/shadow\n")
		testbed.Run("sh", "-c", "cd "+s.host.Path("/etc/gpu-hook")+" && "+change).OK(s)
		s.refused(s.gpu(), "users other than root can change")
	})
}

func TestNamesStayText(t *testing.T) {
	s := newScene(t)
	const escapes = "\x1b]0;x\a\u009b2J\r\n"
	s.host.AddGPU(0, 2, testbed.Card{Model: "NVIDIA \x1b[31m\u009b", DeviceID: "0x2330"})
	s.image.AddCompat("/usr/local/cuda"+escapes+"/compat", "575.1", "12.9")
	s.image.Write("/usr/bin/app", testbed.Compile(s, testbed.Binary{Source: "peak.c", Needs: []string{"lib" + escapes}}))
	c := s.gpu().Setenv("LD_LIBRARY_PATH=/usr/local/cuda" + escapes + "/compat")
	c.Save()
	for _, args := range [][]string{{"list"}, {"plan", c.Bundle.Root}, {"doctor", "--rootfs", s.image.Root, "app"}} {
		for _, format := range []string{"--json=false", "--json"} {
			output := s.cli(append(args, format, "--debug")...).Output()
			s.lacks(output, "\x1b", "\a", "\r", "\u009b")
			s.contains(output, "1b")
		}
	}

	notes := s.Tree("notes")
	nasty := "/opt/'$(touch${IFS}made)`touch${IFS}made`\n;touch${IFS}made;\""
	s.bare()
	s.host.InstallLibraries(nasty, version)
	s.host.Write(nasty+"/lib64/stubs/libcuda.so", "")
	s.host.Write(configFile, fmt.Sprintf("library_folders = [%q]", nasty))
	for _, purpose := range []string{"build", "preload", "apptainer", "bwrap"} {
		command := testbed.Command("sh", "-ec", `out=$("$0" env "$1" --host-root "$2" --rootfs "$3"); eval "$out"; unset LD_PRELOAD`, s.Hook, purpose, s.host.Root, s.image.Root)
		command.Dir, command.Env = notes.Root, []string{"PATH=/usr/bin:/bin", "CUDA_HOME=" + nasty, "XDG_CACHE_HOME=" + s.Tree("cache").Root}
		testbed.Finish(command).OK(s)
	}
	s.lacks(fmt.Sprint(notes.Snapshot()), "made")
}
