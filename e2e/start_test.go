package e2e

import (
	"os"
	"strings"
	"testing"

	"github.com/moby/sys/mountinfo"
	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"github.com/gpu-hook/gpu-hook/e2e/testbed"
)

func TestProgramLoadsTheDriverOnlyWithTheHook(t *testing.T) {
	onEachRuntime(t, func(s *scene) {
		s.contains(s.gpu().WithoutHook().Run("cuda-app").Stderr, "libcuda.so.1: cannot open shared object file")
		for _, stage := range []string{"prestart", "createRuntime"} {
			c := s.gpu()
			c.Root.Path = s.SmallImage().Root
			if stage == "createRuntime" {
				c.Hooks = &specs.Hooks{CreateRuntime: *c.Prestart()}
			}
			s.want(c.Sh("cuda-app; nvidia-smi; probe load libcuda.so.1 libcuda.so"),
				"CUDA sees 3 GPUs", "simulated nvidia-smi, NVML "+version+", 3 GPUs", version, version)
		}
	})
}

func TestSampleBundles(t *testing.T) {
	oneGPU := "simulated nvidia-smi, NVML " + version + ", 1 GPUs"
	want := map[string]string{
		"no-request": "", "annotation": strings.Replace(oneGPU, " 1 ", " 3 ", 1),
		"variables": oneGPU, "read-only": oneGPU, "spec-device": oneGPU,
	}
	onEachRuntime(t, func(s *scene) {
		samples, err := os.ReadDir("../testdata/bundles")
		testbed.Must(s, err)
		for _, sample := range samples {
			if !sample.IsDir() {
				continue
			}
			output, known := want[sample.Name()]
			if !known {
				s.t.Fatalf("the sample %s has no expected output", sample.Name())
			}
			// The samples' root path is relative.
			c := s.Sample(sample.Name(), s.host)
			c.Runtime = s.runtime
			testbed.Must(s, os.Rename(s.SmallImage().Root, c.Bundle.Path("rootfs")))
			s.want(c.Run().OK(s), output)
		}
	})
}

// mountsOf lists a container's mounts by their place.
func (s *scene) mountsOf(c *testbed.Container) map[string]*mountinfo.Info {
	mounts, err := mountinfo.GetMountsFromReader(strings.NewReader(c.Sh("cat /proc/self/mountinfo")), nil)
	testbed.Must(s, err)
	byPlace := map[string]*mountinfo.Info{}
	for _, m := range mounts {
		byPlace[m.Mountpoint] = m
	}
	return byPlace
}

func TestMountsAreRestrictedAndStayInTheContainer(t *testing.T) {
	onEachRuntime(t, func(s *scene) {
		// Shared mounts on both sides are the way for one to leak.
		s.Mount("", s.Dir, "", unix.MS_SHARED, "")
		machine := testbed.Tree{T: s, Root: "/"}
		before := machine.Read("/proc/thread-self/mountinfo")
		defer s.unchanged(s.host.Tree)()
		c := s.gpu()
		c.Linux.RootfsPropagation = "rshared"
		mounts := s.mountsOf(c)

		for place, options := range map[string]string{
			folder:                            "ro,nosuid,nodev,relatime",
			folder + "/libcuda.so." + version: "ro,nosuid,nodev,relatime",
			folder + "/bin/nvidia-smi":        "ro,nosuid,nodev,relatime",
			"/dev/nvidia0":                    "ro,nosuid,noexec,relatime",
		} {
			if mounts[place] == nil {
				s.t.Fatalf("nothing is mounted on %s", place)
			}
			s.want(mounts[place].Options, options)
		}
		s.want(machine.Read("/proc/thread-self/mountinfo"), before)
		s.contains(s.gpu().Run("sh", "-c", "echo x >"+folder+"/libcuda.so.1").Stderr, "Read-only file system")
	})
}

func TestNamesAndLinks(t *testing.T) {
	s := newScene(t)
	s.want(s.gpu().Sh("cd "+folder+"; stat -c %N libcuda.so libcuda.so.1; command -v nvidia-smi; /usr/bin/nvidia-smi >/dev/null"),
		"'libcuda.so' -> 'libcuda.so.1'", "'libcuda.so.1' -> 'libcuda.so."+version+"'", "/usr/local/bin/nvidia-smi")
}

func TestNvidiaSmiIsOnAnyPath(t *testing.T) {
	type layout struct {
		path, rival string
		readOnly    bool
	}
	each(t, map[string]layout{
		"an unusual PATH":                    {path: "/opt/tools/bin:/bin"},
		"an unusual PATH, read-only":         {path: "/opt/tools/bin:/bin", readOnly: true},
		"an empty file left by another tool": {rival: "/usr/bin/nvidia-smi"},
		"the image's own comes first":        {path: "/opt/bin:/usr/local/bin:/usr/bin", rival: "/opt/bin/nvidia-smi"},
		"the image's own is all there is":    {path: "/usr/bin", rival: "/usr/bin/nvidia-smi", readOnly: true},
	}, func(s *scene, l layout) {
		c := s.gpu()
		if l.path != "" {
			c.Setenv("PATH=" + l.path)
			c.Process.Env = c.Process.Env[1:]
		}
		if l.rival != "" {
			s.image.Write(l.rival, "")
			defer func() { s.want(s.image.Read(l.rival), "") }()
		}
		c.Root.Readonly = l.readOnly
		s.contains(c.Run("nvidia-smi").OK(s), "3 GPUs")
	})
}

func TestAProgramWhoseUsualNameIsTakenGoesFurtherDownThePath(t *testing.T) {
	s := newScene(t)
	s.image.Link("/usr/local/bin/nvidia-debugdump", "gone")
	s.want(s.gpu().Sh("command -v nvidia-debugdump"), "/usr/bin/nvidia-debugdump")
}

// inUserNamespace also gives the image to the container's root user.
func (s *scene) inUserNamespace(c *testbed.Container) *testbed.Container {
	testbed.Run("chown", "-hR", "200000:200000", s.image.Root).OK(s)
	c.Linux.Namespaces = append(c.Linux.Namespaces, specs.LinuxNamespace{Type: specs.UserNamespace})
	c.Linux.UIDMappings = []specs.LinuxIDMapping{{HostID: 200000, Size: 65536}}
	c.Linux.GIDMappings = c.Linux.UIDMappings
	return c
}

func TestUserNamespace(t *testing.T) {
	onEachRuntime(t, func(s *scene) {
		c := s.inUserNamespace(s.gpu())
		s.want(c.Sh("cuda-app; stat -c %u:%g /etc/ld.so.cache; ldconfig; cuda-app"), "CUDA sees 3 GPUs", "0:0", "CUDA sees 3 GPUs")
	})
}
