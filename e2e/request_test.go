package e2e

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/gpu-hook/gpu-hook/e2e/testbed"
)

// openable returns the minors that a container can open, even through nodes of its own.
func (s *scene) openable(c *testbed.Container) string {
	s.t.Helper()
	var minors []string
	for minor, verdict := range strings.Fields(c.Sh("probe make 195:0 195:1 195:2")) {
		if verdict == "allowed" {
			minors = append(minors, strconv.Itoa(minor))
		} else if verdict != "denied" {
			s.t.Fatalf("minor %d: %s", minor, verdict)
		}
	}
	return strings.Join(minors, ",")
}

func allowRule(major, minor int64) specs.LinuxDeviceCgroup {
	return specs.LinuxDeviceCgroup{Allow: true, Type: "c", Major: &major, Minor: &minor, Access: "rw"}
}

// withNode is what an engine's --device does.
func withNode(c *testbed.Container, minor int64) *testbed.Container {
	c.Linux.Devices = append(c.Linux.Devices, specs.LinuxDevice{Path: fmt.Sprint("/dev/nvidia", minor), Type: "c", Major: 195, Minor: minor})
	c.Linux.Resources.Devices = append(c.Linux.Resources.Devices, allowRule(195, minor))
	return c
}

func TestOnlyTheRequestedGPUsCanBeOpened(t *testing.T) {
	onEachRuntime(t, func(s *scene) {
		// The minors in PCI order are 2, 0, 1.
		for request, minors := range map[string]string{
			"all": "0,1,2", "none": "", "0": "2", "1,2": "0,1", "0,1": "0,2", "0,2": "1,2",
			testbed.UUID(1): "1", testbed.PCI(1): "0",
		} {
			s.want(request+": "+s.openable(s.plain().Ask(request)), request+": "+minors)
		}
		s.want(s.plain().Ask("0").Sh("probe open /dev/nvidia2 /dev/nvidia0 /dev/nvidiactl /dev/nvidia-uvm"), "allowed", "absent", "allowed", "allowed")
	})
}

func TestTheContainersOwnFilterStaysInForce(t *testing.T) {
	onEachRuntime(t, func(s *scene) {
		c := s.gpu()
		c.Linux.Resources.Devices = append(c.Linux.Resources.Devices, allowRule(226, 128))
		s.want(c.Sh("probe make 226:128 226:0 10:237 195:254 1:3"), "allowed", "denied", "denied", "denied", "allowed")
	})
}

func TestWhoGetsAGPU(t *testing.T) {
	type rule struct {
		ask    func(*testbed.Container)
		minors string
	}
	const everything = "NVIDIA_VISIBLE_DEVICES=all"
	each(t, map[string]rule{
		"the last variable counts":          {func(c *testbed.Container) { c.Setenv(everything, "NVIDIA_VISIBLE_DEVICES=1") }, "0"},
		"the annotation beats the variable": {func(c *testbed.Container) { c.Ask("2").Setenv(everything) }, "1"},
		"nothing widens the spec's nodes":   {func(c *testbed.Container) { withNode(c, 1).Ask("all").Setenv(everything) }, "1"},
		"CUDA_VERSION is no request":        {func(c *testbed.Container) { c.Setenv("CUDA_VERSION=12.4") }, ""},
		"in Kubernetes only the spec grants": {func(c *testbed.Container) {
			c.Ask("all").Setenv(everything).Annotate("io.kubernetes.cri.container-type", "container")
		}, ""},
		"a bound node gains no access": {func(c *testbed.Container) { c.Volume("/dev/nvidia1", "/dev/nvidia1").Linux.Resources = nil }, ""},
	}, func(s *scene, r rule) {
		testbed.Tree{T: s, Root: "/"}.Node("/dev/nvidia1", 195, 1)
		c := s.plain()
		r.ask(c)
		s.want(s.openable(c), r.minors)
	})
}

func TestNodesInTheSpecGetControlNodesAndLibraries(t *testing.T) {
	onEachRuntime(t, func(s *scene) { s.want(withNode(s.plain(), 1).Sh("cuda-app"), "CUDA sees 1 GPUs") })
}

func TestPrivilegeIsNoRequest(t *testing.T) {
	s := newScene(t)
	privileged := func() *testbed.Container {
		c := withNode(withNode(s.plain(), 0), 1)
		c.Linux.Resources.Devices = []specs.LinuxDeviceCgroup{{Allow: true, Access: "rwm"}}
		return c
	}
	s.want(privileged().Sh("probe load libcuda.so.1"), "absent")
	s.want(privileged().Setenv("NVIDIA_VISIBLE_DEVICES=all").Sh("cuda-app"), "CUDA sees 3 GPUs")
}

func TestNoRequestChangesNothingEvenOnABrokenHost(t *testing.T) {
	s := newScene(t)
	s.host.Root = "/no/such/host"
	defer s.unchanged(s.image)()
	for _, variables := range [][]string{nil, {"NVIDIA_VISIBLE_DEVICES="}, {"NVIDIA_VISIBLE_DEVICES=0,void", "NVIDIA_DRIVER_CAPABILITIES=nonsense"}} {
		s.want(s.plain().Setenv(variables...).Sh("probe load libcuda.so.1; probe open /dev/nvidiactl"), "absent", "absent")
	}
}

func TestAStrangeRenderNodeIsNoRequestAtAnyStage(t *testing.T) {
	s := newScene(t)
	c := s.plain()
	c.Linux.Devices = append(c.Linux.Devices, specs.LinuxDevice{Path: "/dev/dri/renderD128", Type: "c", Major: 226, Minor: 128})
	c.Linux.Resources.Devices = append(c.Linux.Resources.Devices, allowRule(226, 128))
	c.Hooks.CreateContainer, *c.Prestart() = *c.Prestart(), nil
	s.want(c.Sh("probe load libcuda.so.1"), "absent")
}

func TestCapabilitiesChooseTheFiles(t *testing.T) {
	const script = "probe load libnvidia-ml.so.1 libcuda.so.1 libnvidia-encode.so.1 libGLX_nvidia.so.0; probe open /dev/nvidia-uvm"
	s := newScene(t)
	for capabilities, want := range map[string][]string{
		"":                 {version, version, "absent", "absent", "allowed"},
		"utility":          {version, "absent", "absent", "absent", "absent"},
		"video":            {"absent", version, version, "absent", "allowed"},
		"graphics,utility": {version, "absent", "absent", version, "absent"},
		"all":              {version, version, version, version, "allowed"},
	} {
		s.want(s.gpu().Setenv("NVIDIA_DRIVER_CAPABILITIES="+capabilities).Sh(script), want...)
	}
	c := s.gpu().Setenv("NVIDIA_DRIVER_CAPABILITIES=all").Annotate("gpu-hook.capabilities", "compute")
	s.want(c.Sh(script), "absent", version, "absent", "absent", "allowed")
}

// A scheduler confines a job with a device cgroup, and the runtime runs inside it.
func TestAllMeansTheCallersGPUs(t *testing.T) {
	s := sceneOn(t, "runc", testbed.V1)
	job := testbed.Tree{T: s, Root: s.CgroupFolder(s.Cgroup + "/job")}
	job.Mkdir(".")
	testbed.Must(s, os.WriteFile(job.Path("devices.deny"), []byte("c 195:2 rw"), 0))
	inJob := func(request string) testbed.Result {
		command := s.plain().Ask(request).Command("probe", "make", "195:0", "195:1", "195:2")
		return testbed.Run("sh", append([]string{"-c", `echo $$ >"$0" && exec "$@"`, job.Path("cgroup.procs")}, command.Args...)...)
	}
	s.want(inJob("all").OK(s), "allowed", "allowed", "denied")
	s.want(inJob("0").OK(s), "allowed", "denied", "denied")
	s.want(inJob("1,2").OK(s), "allowed", "allowed", "denied")
	s.contains(inJob(testbed.UUID(2)).Stderr, "device cgroup denies it")
}
