package e2e

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/gpu-hook/gpu-hook/e2e/testbed"
)

// meddler returns the words that run a program, and a script before one of its steps.
func (s *scene) meddler(step int, script string) []string {
	tools := testbed.Tree{T: s, Root: s.Dir}
	if _, err := os.Stat(tools.Path("meddle")); err != nil {
		tools.Write("meddle", testbed.Compile(s, testbed.Binary{Source: "meddle.c"}))
	}
	return []string{tools.Path("meddle"), strconv.Itoa(step), script}
}

// meddle makes the container's hook run so.
func (s *scene) meddle(c *testbed.Container, step int, script string, env ...string) *testbed.Container {
	hook := &(*c.Prestart())[0]
	hook.Args = slices.Concat(s.meddler(step, script), []string{hook.Path}, hook.Args[1:])
	hook.Path, hook.Env = hook.Args[0], append([]string{"PATH=/usr/bin:/bin"}, env...)
	return c
}

// atEachStep calls try with each step and a script, until the program has no such step.
func (s *scene) atEachStep(script string, try func(step int, script string)) {
	s.t.Helper()
	notes := s.Tree("notes")
	for step := 1; ; step++ {
		notes.Remove("reached")
		try(step, "echo >"+notes.Path("reached")+"; "+script)
		if _, err := os.Stat(notes.Path("reached")); err != nil {
			if step < 5 {
				s.t.Fatalf("the program had only %d steps", step-1)
			}
			return
		}
	}
}

// layered puts a fresh overlay on the scene's image, and returns what undoes that.
func (s *scene) layered() (undo func()) {
	base, layered := s.image, s.Tree("image")
	s.Overlay(layered.Root, base.Root)
	s.image = layered
	return func() {
		// Another test's child holds a copy of our open files until it has run its program.
		testbed.Must(s, unix.Unmount(layered.Root, unix.MNT_DETACH))
		s.image = base
	}
}

// afterDiscovery is the hook's first step once it has read the host. The one before opens the log.
const afterDiscovery = 2

const kill = "kill -KILL $PID"

func TestAHookThatIsKilledAtAnyStepLeavesTheImageWhole(t *testing.T) {
	s := sceneOn(t, "runc", testbed.V2)
	s.image.AddLibrary("/usr/local/lib/libcuda.so.1", library("libcuda.so.1", "the image's"))
	s.image.Ldconfig()
	oldCache, undo := s.image.Read("/etc/ld.so.cache"), s.layered()
	s.plain().Ask("1").Sh("true")
	newCache, finished := s.image.Read("/etc/ld.so.cache"), s.image.Snapshot()
	undo()

	s.atEachStep(kill, func(step int, script string) {
		defer s.layered()()
		if minors := s.openable(s.meddle(s.plain().Ask("1"), step, script)); minors != "" && minors != "0" {
			t.Errorf("step %d: the container can open %s", step, minors)
		}
		if cache := s.image.Read("/etc/ld.so.cache"); cache != oldCache && cache != newCache {
			t.Errorf("step %d: the cache is neither the old nor the new one", step)
		}
		s.want(s.plain().WithoutHook().Sh("probe load libcuda.so.1"), "the image's")
		s.want(s.plain().Ask("1").Sh("cuda-app"), "CUDA sees 1 GPUs")
		if left := changes(finished, s.image.Snapshot()); len(left) > 0 {
			t.Errorf("step %d: after the next start, these still differ: %q", step, left)
		}
	})
}

// smallDisk is a file system of about this many KiB, which holds a copy of a tree.
func (s *scene) smallDisk(of testbed.Tree, kibibytes int) testbed.Tree {
	disk := s.Tree("disk")
	s.Mount("tmpfs", disk.Root, "tmpfs", 0, fmt.Sprintf("mode=755,size=%dk", kibibytes))
	testbed.Run("cp", "-a", of.Root+"/.", disk.Root).OK(s)
	return disk
}

// fill uses up a disk, and returns what makes room again.
func (s *scene) fill(disk testbed.Tree) (makeRoom func()) {
	s.contains(testbed.Run("dd", "if=/dev/zero", "of="+disk.Path("filler"), "bs=4k").Stderr, "No space left")
	return func() { disk.Remove("filler") }
}

func TestAFullDisk(t *testing.T) {
	s := newScene(t)
	s.image = s.smallDisk(s.image, 16<<10)
	cache, makeRoom := s.image.Read("/etc/ld.so.cache"), s.fill(s.image)
	s.refused(s.gpu(), "no space left", "make room")
	s.want(s.image.Read("/etc/ld.so.cache"), cache)
	s.lacks(fmt.Sprint(s.image.Snapshot()), ".new")
	makeRoom()
	s.want(s.gpu().Sh("cuda-app"), "CUDA sees 3 GPUs")
}

func TestADriverUpgradeInMidStart(t *testing.T) {
	s := newScene(t)
	newer := s.Host(2, 0, 1)
	newer.Remove("/usr")
	newer.LoadModule(laterVersion)
	newer.InstallLibraries(testbed.SystemFolder, laterVersion)
	older := s.host
	for _, step := range []int{afterDiscovery, 30, 60} {
		s.host = s.EmptyHost()
		testbed.Run("cp", "-a", older.Root+"/.", s.host.Root).OK(s)
		upgrade := fmt.Sprintf("cd %s && rm -r usr/lib sys/module && cp -a %s/usr %[2]s/sys .", s.host.Root, newer.Root)
		// Either the start fails, or it has the whole of the old driver.
		if result := s.meddle(s.gpu(), step, upgrade).Run("sh", "-c", loadThree); result.Err == nil {
			s.want(result.Stdout, version, version, version)
		} else {
			s.contains(result.Stderr, "if the driver is being upgraded, start again")
		}
		if _, err := os.Stat(s.host.Path(testbed.SystemFolder + "/libcuda.so." + laterVersion)); err == nil {
			s.want(s.gpu().Sh(loadThree), laterVersion, laterVersion, laterVersion)
		} else if step == afterDiscovery {
			t.Fatal("the upgrade never ran")
		}
	}
}

func TestASlowHostHoldsUpNoOtherStartOnTheRoot(t *testing.T) {
	each(t, map[string]string{
		"the module's version": "/sys/module/nvidia/version",
		"a GPU's page":         "/proc/driver/nvidia/gpus/" + testbed.PCI(0) + "/information",
	}, func(s *scene, file string) {
		slow := s.Host(0)
		text := slow.Read(file)
		slow.Remove(file)
		testbed.Must(s, unix.Mkfifo(slow.Path(file), 0o644))
		var stalled sync.WaitGroup
		c := s.Container(slow, s.image).Ask("all").Setenv("NVIDIA_REQUIRE_ARCH=arch>=9")
		s.Go(&stalled, func() { s.want(c.Sh("cuda-app"), "CUDA sees 1 GPUs") })

		// This returns once that start is reading the file.
		pipe, err := os.OpenFile(slow.Path(file), os.O_WRONLY, 0)
		testbed.Must(s, err)
		finish := func() {
			pipe.Close()
			stalled.Wait()
		}
		defer finish()
		_, err = pipe.WriteString(text)
		testbed.Must(s, err)
		s.want(s.gpu().Annotate("gpu-hook.capabilities", "compute,video").Sh("cuda-app"), "CUDA sees 3 GPUs")
		finish()
		s.contains(s.image.Read("/etc/ld.so.cache"), folder+"/libnvcuvid.so.1")
	})
}

func TestTheHookRunsTwiceAndTheContainerRestarts(t *testing.T) {
	onEachRuntime(t, func(s *scene) {
		s.host.AddAMD(3, 0)
		s.image.AddLibrary("/stubs/libcuda.so", library("libcuda.so.1", "stub"))
		for _, readOnly := range []bool{true, false, false} {
			c := s.plain().Ask("nvidia/1,amd/0").Setenv("LD_LIBRARY_PATH=/stubs", "NVIDIA_DRIVER_CAPABILITIES=all")
			c.Root.Readonly, c.Hooks.CreateRuntime = readOnly, *c.Prestart()
			s.want(c.Sh("cuda-app; nvidia-smi >/dev/null; probe open /dev/kfd; [ -s /usr/share/vulkan/icd.d/* ] || [ -s /etc/vulkan/icd.d/* ]")+" "+s.openable(c), "CUDA sees 1 GPUs", "allowed 0")
		}
	})
}

func TestLinkSurvivesAKillAndAFullDisk(t *testing.T) {
	s := newScene(t)
	stale := s.Tree("links")
	s.cli("link", stale.Root).OK(s)
	s.upgradeDriver(laterVersion)
	refreshed := func(links testbed.Tree) map[string]string {
		s.cli("link", links.Root).OK(s)
		return links.Snapshot()
	}
	finished := refreshed(s.smallDisk(stale, 1024))

	s.atEachStep(kill, func(step int, script string) {
		links := s.smallDisk(stale, 1024)
		tool(s.meddler(step, script)).run(s.Hook, "--host-root", s.host.Root, "link", links.Root).OK(s)
		s.contains(links.Read("libcuda.so.1")+links.Read("libnvidia-ml.so.1"), "ELF")
		if strings.Contains(links.Read("driver_version.txt"), laterVersion) && !strings.Contains(links.Snapshot()["/libcuda.so"], laterVersion) {
			t.Errorf("step %d: the folder says that it is fresh before it is", step)
		}
		s.want(strings.Join(changes(finished, refreshed(links)), " "), "")
	})

	links := s.smallDisk(stale, 1024)
	makeRoom, same := s.fill(links), s.unchanged(links)
	s.oneLine(s.cli("link", links.Root).Stderr, "no space left")
	same()
	makeRoom()
	s.want(strings.Join(changes(finished, refreshed(links)), " "), "")
}

func TestInstallSurvivesAKillAndAFullDisk(t *testing.T) {
	each(t, map[string]string{"docker": daemonJSON, "containerd": containerdTOML}, func(s *scene, file string) {
		engine := strings.Split(file, "/")[2]
		fresh, _ := s.nodeImage()
		fresh.Write(daemonJSON, "{\n  \"debug\": true\n}\n")
		fresh.Write(containerdTOML, "version = 2\n")
		setUp := func(verb string, root testbed.Tree) map[string]string {
			testbed.Run(s.Hook, verb, engine, "--root", root.Root).OK(s)
			return filesOf(root)
		}
		done := s.smallDisk(fresh, 1024)
		finished := setUp("install", done)

		s.atEachStep(kill, func(step int, script string) {
			root := s.smallDisk(fresh, 1024)
			tool(s.meddler(step, script)).run(s.Hook, "install", engine, "--root", root.Root).OK(s)
			if text := root.Read(file); text != fresh.Read(file) && text != done.Read(file) {
				s.t.Errorf("step %d: the engine's file is neither the old nor the new one: %q", step, text)
			}
			s.want(strings.Join(changes(finished, setUp("install", root)), " "), "")
			s.want(strings.Join(changes(filesOf(fresh), setUp("uninstall", root)), " "), "")
		})

		root := s.smallDisk(fresh, 1024)
		makeRoom := s.fill(root)
		s.oneLine(testbed.Run(s.Hook, "install", engine, "--root", root.Root).Stderr, "no space left")
		s.want(root.Read(file), fresh.Read(file))
		makeRoom()
		s.want(strings.Join(changes(finished, setUp("install", root)), " "), "")
	})
}
