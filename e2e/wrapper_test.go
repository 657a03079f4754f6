package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/gpu-hook/gpu-hook/e2e/testbed"
)

// wrapper boots the scene's host, and returns the wrapper of the scene's runtime.
func (s *scene) wrapper() string {
	s.Boot(s.host)
	machine, name := testbed.Tree{T: s, Root: "/"}, filepath.Base(s.runtime)
	if name != s.runtime {
		machine.Link("/usr/local/sbin/"+name, s.runtime)
		machine.Link("/usr/bin/"+name, s.runtime)
	}
	machine.Link("/usr/bin/gpu-hook-"+name, s.Hook)
	return "/usr/bin/gpu-hook-" + name
}

func (s *scene) savedSpec(c *testbed.Container) (spec specs.Spec) {
	testbed.Must(s, json.Unmarshal([]byte(c.Bundle.Read("config.json")), &spec))
	return spec
}

func TestTheWrapperAddsDevicesGroupsAndTheHook(t *testing.T) {
	onEachRuntime(t, func(s *scene) {
		testbed.Run("chown", ":44", s.host.Path("/dev/nvidia0")).OK(s)
		testbed.Must(s, os.Chmod(s.host.Path("/dev/nvidia0"), 0o660))
		s.runtime = s.wrapper()
		c := s.plain().WithoutHook().Ask("1").Setenv("CUDA_VISIBLE_DEVICES=1")
		c.Process.User = specs.User{UID: 1000, GID: 1000}
		c.Process.Capabilities = &specs.LinuxCapabilities{}
		s.want(c.Sh("cuda-app; echo $CUDA_VISIBLE_DEVICES; cat /proc/self/status | while read k v; do [ $k != Groups: ] || echo $v; done"), "CUDA sees 1 GPUs", "0", "44")
		s.want(s.savedSpec(c).Linux.Devices[0].Path, "/dev/nvidia0")

		// The edited bundle runs again, and can ask for something else.
		for request, minors := range map[string]string{"0": "2", "all": "0,1,2", "void": ""} {
			c.Spec = s.savedSpec(c)
			c.Process.User.UID, c.Process.Capabilities = 0, s.plain().Process.Capabilities
			s.want(s.openable(c.Ask(request)), minors)
		}
		if hooks := s.savedSpec(c).Hooks; len(hooks.CreateRuntime) != 1 {
			s.t.Errorf("the hooks are %+v", hooks)
		}
	})
}

func TestTheWrapperLeavesAllElseAlone(t *testing.T) {
	s := newScene(t)
	wrapper := s.wrapper()
	s.want(testbed.Run(wrapper, "--version").OK(s), testbed.Run(testbed.Find(s, "runc"), "--version").OK(s))

	c := s.plain().WithoutHook()
	c.Runtime = wrapper
	command := c.Command("sh", "-c", "exit 7")
	const newer = `{"fieldOfTheFuture": 18446744073709551615, `
	untouched := newer + c.Bundle.Read("config.json")[1:]
	c.Bundle.Write("config.json", untouched)
	if status := exitStatus(testbed.Finish(command)); status != 7 {
		t.Errorf("the exit status is %d", status)
	}
	s.want(c.Bundle.Read("config.json"), untouched)

	command = c.Ask("all").Command("cuda-app")
	c.Bundle.Write("config.json", newer+c.Bundle.Read("config.json")[1:])
	check := s.unchanged(c.Bundle)
	inBundle := testbed.Command(wrapper, "--root", "/run/none", "state", "create")
	inBundle.Dir = c.Bundle.Root
	s.contains(testbed.Finish(inBundle).Stderr, "does not exist")
	check()
	s.want(testbed.Finish(command).OK(s), "CUDA sees 3 GPUs")
	s.contains(c.Bundle.Read("config.json"), `"fieldOfTheFuture":18446744073709551615`)
}

// Any user of the host may own the MPS folder, and a runtime would follow a link there.
func TestTheRuntimeIsNeverGivenTheMPSFolder(t *testing.T) {
	s := newScene(t)
	s.listen("/srv/mps/control")
	s.runtime = s.wrapper()
	machine, tools, canary := testbed.Tree{T: s, Root: "/"}, s.Tree("tools"), s.canary()
	s.Overlay("/etc", "/etc")
	machine.Write("/etc/gpu-hook/config.toml", "mps_folder = \""+s.host.Path("/srv/mps")+"\"")
	const script = "ls /tmp/nvidia-mps/ 2>/dev/null || echo absent"
	c := s.plain().WithoutHook().Setenv("NVIDIA_VISIBLE_DEVICES=all", "NVIDIA_MPS=enabled")
	s.want(c.Sh(script), "control")
	c.Spec = s.savedSpec(c)
	s.want(c.Setenv("NVIDIA_MPS=").Sh(script), "absent")

	s.contains(testbed.Run(s.Hook, "cdi", "--capabilities", "mps", "--mounts").Stderr, "cannot give the writable", "/srv/mps")
	specsFolder := s.Tree("cdi")
	testbed.Run(s.Hook, "cdi", "--output", specsFolder.Root).OK(s)
	s.want(s.plain().UseCDI(specsFolder, "nvidia.com/gpu=0").Annotate("gpu-hook.capabilities", "mps").Sh(script), "control")
	s.refused(s.plain().WithoutHook().Ask("0").Annotate("gpu-hook.capabilities", "mps").Volume(s.Tree("tmp").Root, "/tmp"), "make that name in the volume")

	tools.Write("runc", fmt.Sprintf("#!/bin/sh\nrm -r %s && ln -s %s %[1]s && exec %[3]s \"$@\"\n", s.host.Path("/srv/mps"), canary.Root, testbed.Find(s, "runc")))
	command := c.Setenv("NVIDIA_MPS=enabled").Command("sh", "-c", script)
	command.Env = []string{"PATH=" + tools.Root + ":/usr/bin:/bin"}
	result := testbed.Finish(command)
	s.want(result.Stdout, "")
	s.contains(result.Stderr, "it is a link")
}

func TestAListedHookOfAnotherNameIsToldOfExtras(t *testing.T) {
	s := newScene(t)
	s.host.Node("/dev/nvidia-fs0", 500, 0)
	s.runtime = s.wrapper()
	s.Overlay("/etc", "/etc")
	machine := testbed.Tree{T: s, Root: "/"}
	machine.Write("/etc/cufile.json", "the host's")
	machine.Copy(s.Hook, "/usr/bin/site-hook")
	machine.Link(s.runtime, "site-hook")
	c := s.plain().Setenv("NVIDIA_VISIBLE_DEVICES=all", "NVIDIA_GDS=enabled")
	*c.Prestart() = []specs.Hook{{Path: "/usr/bin/site-hook", Args: []string{"site-hook", "prestart"}}}
	s.want(c.Sh("cat /etc/cufile.json 2>/dev/null || echo absent"), "the host's")
	if hooks := s.savedSpec(c).Hooks; len(hooks.CreateRuntime) != 0 {
		t.Errorf("the hook was added again: %+v", hooks)
	}
}

func TestCDIGivesAnExtrasFiles(t *testing.T) {
	s := newScene(t)
	s.host.Node("/dev/nvidia-fs0", 500, 0)
	s.host.Write("/etc/cufile.json", "the host's")
	s.listen("/tmp/nvidia-mps/control")
	specsFolder := s.Tree("cdi")
	s.cli("cdi", "--capabilities", "gds,mps", "--output", specsFolder.Root).OK(s)
	const script = "probe open /dev/nvidia-fs0; ls /tmp/nvidia-mps/; cat /etc/cufile.json 2>/dev/null || echo absent"
	squashed := s.plain().UseCDI(specsFolder, "nvidia.com/gpu=0")
	squashed.Root.Path = s.Squash(s.image).Root
	s.want(squashed.Sh(script), "allowed", "control", "the host's")
	s.want(s.plain().UseCDI(specsFolder, "nvidia.com/gpu=0").Sh(script), "allowed", "control", "the host's")

	// The file is optional, and left no mount point behind.
	s.host.Remove("/etc/cufile.json")
	s.want(s.plain().UseCDI(specsFolder, "nvidia.com/gpu=0").Sh(script), "allowed", "control", "absent")
}

func TestRootlessRuntimes(t *testing.T) {
	onEachRuntime(t, func(s *scene) {
		const user = "61234"
		wrapper := s.wrapper()
		testbed.Run("chown", "-hR", user+":"+user, s.image.Root).OK(s)
		for _, runtime := range []string{s.runtime, wrapper} {
			c := s.Container(testbed.Host{}, s.image).Ask("0,1")
			c.Hooks = &specs.Hooks{CreateContainer: *c.Prestart()}
			if c.Runtime = runtime; runtime == wrapper {
				c.WithoutHook()
			}
			c.Linux.Namespaces = append(c.Linux.Namespaces, specs.LinuxNamespace{Type: specs.UserNamespace})
			c.Linux.UIDMappings = []specs.LinuxIDMapping{{HostID: 61234, Size: 1}}
			c.Linux.GIDMappings, c.Linux.Resources, c.Linux.CgroupsPath = c.Linux.UIDMappings, nil, ""
			run := func() testbed.Result {
				command := c.Command("sh", "-ec", "cuda-app; ldconfig; nvidia-smi")
				testbed.Run("chown", "-R", user, c.Bundle.Root).OK(s)
				return testbed.Run("setpriv", append([]string{"--reuid", user, "--regid", user, "--clear-groups", "env", "-i", "PATH=/usr/bin:/usr/sbin"}, command.Args...)...)
			}
			s.want(run().OK(s), "CUDA sees 2 GPUs", "simulated nvidia-smi, NVML "+version+", 2 GPUs")
			if c.Setenv("NVIDIA_REQUIRE_CUDA=cuda>=99"); run().Err == nil {
				s.t.Error("a failure inside the user namespace did not stop the start")
			}
		}
	})
}

func TestCDIWithTheCDIProjectsLibrary(t *testing.T) {
	s := newScene(t)
	specsFolder := s.Tree("cdi")
	text := s.cli("cdi").OK(s)
	s.contains(text, `"cdiVersion": "0.5.0"`)
	s.lacks(text, ".so", version, `"major"`)
	s.cli("cdi", "--output", specsFolder.Root).OK(s)
	for devices, minors := range map[string]string{"all": "0,1,2", "auto": "0,1,2", "0 2": "1,2", testbed.UUID(0): "0", "none": ""} {
		c := s.plain().Setenv("NVIDIA_VISIBLE_DEVICES=all").UseCDI(specsFolder, strings.Fields("nvidia.com/gpu="+strings.ReplaceAll(devices, " ", " nvidia.com/gpu="))...)
		s.want(s.openable(c)+" "+c.Sh("probe load libcuda.so.1"), minors+" "+version)
	}

	specsFolder.Write("nvidia.yaml", "cdiVersion: 0.5.0\nkind: nvidia.com/gpu\n")
	s.contains(s.cli("cdi", "--output", specsFolder.Root).OK(s), "already describes nvidia.com/gpu")
	if entries, _ := os.ReadDir(specsFolder.Root); len(entries) != 1 {
		t.Errorf("two specs of one kind would break both, yet there are %v", entries)
	}
}

// The scripts stand for NVIDIA's hooks, which need a real GPU.
func TestTheHookStandsAsideForNVIDIAs(t *testing.T) {
	s := newScene(t)
	theirs := func(name string) []specs.Hook {
		tools := s.Tree("nvidia")
		tools.Write(name, "#!/bin/sh\n")
		return []specs.Hook{{Path: tools.Path(name)}}
	}
	const script = "probe load libcuda.so.1"
	c := withNode(s.plain(), 0)
	c.Hooks.CreateContainer = theirs("nvidia-cdi-hook")
	s.want(c.Sh(script), "absent")

	c = s.gpu()
	*c.Prestart() = append(*c.Prestart(), theirs("nvidia-container-runtime-hook")...)
	s.want(c.Sh(script), version)
	s.want(c.Setenv("NVIDIA_VISIBLE_DEVICES=all").Sh(script), "absent")
}

func TestCDIOptions(t *testing.T) {
	s := newScene(t)
	out := s.Tree("cdi")
	out.Node("null", 1, 3)
	out.Link("link", "spec.json")
	for _, name := range []string{"null", "link"} {
		s.cli("cdi", "--capabilities", "video", "--output", out.Path(name)).OK(s)
	}
	s.want(out.Snapshot()["/null"]+" "+out.Snapshot()["/link"], "Dcrw-rw-rw- Lrwxrwxrwx -> spec.json")
	s.want(s.plain().UseCDI(out, "nvidia.com/gpu=0").Sh("probe load libnvcuvid.so.1"), version)
	s.oneLine(s.cli("cdi", "--vendor", "amd", "--output", out.Root).Stderr, "leave --vendor out")
}
