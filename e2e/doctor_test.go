package e2e

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/gpu-hook/gpu-hook/e2e/testbed"
	"github.com/gpu-hook/gpu-hook/internal/doctor"
)

// faults wants the doctor to fail, and to say these things.
func (s *scene) faults(args []string, parts ...string) {
	s.t.Helper()
	result := s.cli(append([]string{"doctor"}, args...)...)
	if exitStatus(result) != 1 || result.Stderr != "" {
		s.t.Errorf("want exit status 1 and only a report, got %v %s", result.Err, result.Stderr)
	}
	s.contains(result.Stdout, append(parts, "FAULT", "fix:")...)
}

func TestDoctorOnASoundHostAndImage(t *testing.T) {
	s := newScene(t)
	s.AddToolkit(s.image)
	s.image.Link(testbed.Stubs+"/libcuda.so.1", "libcuda.so")
	s.image.AddCompat("/usr/local/cuda-13.2/compat", "575.57.08", "12.9", "570")
	defer s.unchanged(s.image, s.host.Tree)()
	report := s.cli("doctor", "--rootfs", s.image.Root, "cuda-app", "--env", "LD_LIBRARY_PATH="+testbed.Stubs, "--env", "NVIDIA_REQUIRE_CUDA=brand=nvidia,cuda>=12").OK(s)
	s.contains(report, "module "+version+" is loaded, for CUDA up to 13.0", "GPU 2: NVIDIA H100", "requirements are met", "not newer than the host's",
		"libcuda.so.1 is the host's, version "+version, "through LD_LIBRARY_PATH (needed by cuda-app)", "which the hook covers", "No faults.")
}

func TestDoctorKnowsTheHostsOwnFileUnderAnotherName(t *testing.T) {
	s := newScene(t)
	testbed.Must(s, os.Link(s.host.Path(testbed.SystemFolder+"/libcuda.so."+version), s.image.Mkdir("/driver")+"/libcuda.so.1"))
	s.contains(s.cli("doctor", "--rootfs", s.image.Root, "--env", "LD_LIBRARY_PATH=/driver").OK(s), "libcuda.so.1 is the host's")
}

func TestDoctorFindsFaultsOfTheHost(t *testing.T) {
	type fault struct {
		cause func(testbed.Host)
		words string
	}
	each(t, map[string]fault{
		"a half-finished upgrade": {func(h testbed.Host) { h.LoadModule("535.161.07") }, "reboot to finish the upgrade"},
		"no UVM node":             {func(h testbed.Host) { h.Remove("/dev/nvidia-uvm") }, "gpu-hook prepare"},
		"no GPU node":             {func(h testbed.Host) { h.Remove("/dev/nvidia1") }, "/dev/nvidia1 is missing"},
		"a GPU with no module":    {func(h testbed.Host) { h.Remove("/proc", "/sys/module") }, "modprobe nvidia"},
		"nothing at all":          {func(h testbed.Host) { h.Remove("/proc", "/sys", "/usr") }, "no GPU and no driver"},
		"an unreadable library": {func(h testbed.Host) {
			testbed.Must(h, os.Chmod(h.Path(testbed.SystemFolder+"/libcuda.so.1"), 0o700))
		}, "chmod"},
	}, func(s *scene, f fault) {
		f.cause(s.host)
		s.faults(nil, f.words)
	})
}

func TestDoctorFindsFaultsOfAProgram(t *testing.T) {
	s := newScene(t)
	in := func(args ...string) []string { return append([]string{"--rootfs", s.image.Root}, args...) }
	s.faults(in("absent"), "not in the image")
	s.faults(in("cuda-app", "--devices", "void"), "libcuda.so.1, which cuda-app needs, is not found", "request the driver")
	s.faults(in("cuda-app", "--capabilities", "utility"), "add its capability")
	s.faults(in("--devices", "7"), `unknown GPU "7"`)
	s.faults([]string{"--devices", "7"}, `unknown GPU "7"`)
	s.faults(in("--env", "NVIDIA_REQUIRE_CUDA=cuda>=14"), "would refuse", "NVIDIA_DISABLE_REQUIRE")

	s.image.Write("/usr/bin/app", testbed.Compile(s, testbed.Binary{Source: "peak.c", Needs: []string{"libcudart.so.12"}}))
	s.faults(in("app"), "libcudart.so.12, which app needs, is not found")

	// Only the program's own RPATH is covered at the start, so this is the doctor's to find.
	s.image.AddLibrary("/usr/lib/libcudart.so.12", testbed.Binary{SONAME: "libcudart.so.12", Needs: []string{"libcuda.so.1"}, Flags: []string{"-Wl,-rpath,/stubs"}})
	s.image.AddLibrary("/stubs/libcuda.so", library("libcuda.so.1", "stub"))
	s.faults(in("app"), "libcuda.so.1 is the image's /stubs/libcuda.so, and not the host's", "PATH of libcudart.so.12")
	s.faults(in("libcudart.so.12"), "libcuda.so.1 is the image's /stubs/libcuda.so")
	s.faults(in("/opt/absent.so"), "/opt/absent.so", "is not found")
}

func TestDoctorFindsAGlibcThatIsTooOld(t *testing.T) {
	s := newScene(t)
	s.host.Write(testbed.SystemFolder+"/libcuda.so."+version, s.needingNewerGlibc(testbed.Binary{Source: "driver.c", SONAME: "libcuda.so.1"}))
	s.contains(s.gpu().Run("cuda-app").Stderr, "GLIBC_9.")
	s.faults([]string{"--rootfs", s.image.Root, "cuda-app"}, "libcuda.so.1 needs GLIBC_9.", "has only up to GLIBC_2.")
}

// needingNewerGlibc builds a library, and renames the glibc versions that it needs.
func (s *scene) needingNewerGlibc(binary testbed.Binary) string {
	return strings.ReplaceAll(testbed.Compile(s, binary), "\x00GLIBC_2.", "\x00GLIBC_9.")
}

func TestDoctorNamesWhatVulkanLacksInTheImage(t *testing.T) {
	s := newScene(t)
	s.host.AddLibrary(testbed.SystemFolder+"/libGLX_nvidia.so."+version, testbed.Binary{SONAME: "libGLX_nvidia.so.0", Needs: []string{"libXext.so.6"}})
	s.contains(s.cli("doctor", "--rootfs", s.image.Root, "--capabilities", "graphics").OK(s), "libXext.so.6, which libGLX_nvidia.so.0 needs, is not found")
}

// generateImage scatters copies of libcuda, and of a library that needs it, over
// folders that every kind of search path may name.
func (s *scene) generateImage(random *rand.Rand) (variables []string) {
	folders := []string{"/a", "/b", "/opt/c", "/usr/local/lib", testbed.SystemFolder}
	pick := func(items ...string) string { return items[random.IntN(len(items))] }
	searchPath := func() []string {
		return strings.Fields(pick("", "", "-Wl,--disable-new-dtags,-rpath,/a:/b", "-Wl,--enable-new-dtags,-rpath,/b", "-Wl,--disable-new-dtags,-rpath,$ORIGIN/../c"))
	}
	const placeholder = "copy in ________________________________"
	sound := testbed.Compile(s, library("libcuda.so.1", placeholder))

	s.image = s.SmallImage()
	s.image.Write("/opt/bin/app", testbed.Compile(s, testbed.Binary{Source: "probe.c", Needs: []string{"libmiddle.so.1"}, Flags: append(searchPath(), "-ldl")}))
	for i, folder := range folders {
		s.image.Mkdir(folder)
		if i == len(folders)-1 || random.IntN(3) == 0 {
			s.image.AddLibrary(folder+"/libmiddle.so.1", testbed.Binary{SONAME: "libmiddle.so.1", Needs: strings.Fields(pick("", "libcuda.so.1")), Flags: searchPath()})
		}
		switch file := folder + "/libcuda.so.1"; pick("none", "none", "none", "sound", "sound", "sound", "linked", "empty", "foreign", "dangling") {
		case "sound":
			s.image.Write(file, strings.Replace(sound, placeholder, ("copy in " + folder + placeholder[8:])[:len(placeholder)], 1))
		case "linked":
			s.image.Link(file, pick(folders[:3]...)+"/libcuda.so.1")
		case "empty":
			s.image.Write(file, "")
		case "foreign":
			s.image.Write(file, sound[:18]+"\x15\x00"+sound[20:])
		case "dangling":
			s.image.Link(file, "absent")
		}
	}
	if random.IntN(4) == 0 {
		s.image.AddCompat(compat, pick("575.1", "595.1"), "13.2", "580")
	}
	s.image.Write("/etc/ld.so.conf.d/"+pick("00-early", "late")+".conf", pick(folders...)+"\n"+pick(compat, "/b")+"\n")
	if s.image.Ldconfig("-X"); random.IntN(6) == 0 {
		s.image.Remove(pick("/etc/ld.so.cache", "/b"))
	}
	return strings.Fields(pick("", "LD_LIBRARY_PATH="+pick(folders...), "LD_LIBRARY_PATH="+pick(compat, "a")+":"+pick(folders...)))
}

func TestDoctorPredictsTheRealLoader(t *testing.T) {
	identity := regexp.MustCompile(`copy in [/\w-]+|compat [\d.]+|` + version)
	each(t, map[string]uint64{"seed 1": 1, "seed 2": 2}, func(s *scene, seed uint64) {
		random := rand.New(rand.NewPCG(seed, 0))
		outcomes := map[string]bool{}
		for round := range 30 {
			variables := s.generateImage(random)
			for _, devices := range []string{"void", "all"} {
				c := s.plain().Ask(devices).Setenv(variables...)
				c.Root.Readonly = round%3 == 0
				args := []string{"doctor", "--json", "--devices", devices, "--rootfs", s.image.Root, "/opt/bin/app", fmt.Sprint("--read-only=", c.Root.Readonly)}
				for _, variable := range variables {
					args = append(args, "--env", variable)
				}
				var report doctor.Report
				testbed.Must(s, json.Unmarshal([]byte(s.cli(args...).Stdout), &report))
				predicted := "absent"
				found := report.Libraries[slices.IndexFunc(report.Libraries, func(r doctor.Resolution) bool { return r.Name == "libcuda.so.1" })]
				if tree := map[bool]testbed.Tree{false: s.image, true: {T: s, Root: "/"}}[found.OnHost]; found.Error == "" {
					predicted = identity.FindString(tree.Read(found.File))
				}

				result := c.Run("/opt/bin/app", "load", "libcuda.so.1")
				actual := result.Stdout
				if strings.Contains(result.Stderr, "error while loading shared libraries") {
					actual = "absent"
				}
				if outcomes[actual] = true; actual != predicted {
					s.t.Errorf("round %d, %s, %v: the loader gave %q %s, the doctor %+v", round, devices, variables, actual, result.Stderr, found)
				}
			}
		}
		if len(outcomes) < 6 {
			s.t.Errorf("the images are too alike: %v", outcomes)
		}
	})
}
