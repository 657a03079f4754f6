package e2e

import (
	"strings"
	"testing"

	"github.com/gpu-hook/gpu-hook/e2e/testbed"
)

// secondPage describes the GPU with minor 0.
var secondPage = "/proc/driver/nvidia/gpus/" + testbed.PCI(1) + "/information"

func TestAGPUsPageIsReadOnlyIfItMatters(t *testing.T) {
	s := newScene(t)
	s.host.Remove(secondPage)
	s.host.Mkdir(secondPage) // so that reading it fails
	s.image.AddCompat(compat, "575.57.08", "12.9", "535", "570")
	s.want(s.openable(s.gpu().Setenv("NVIDIA_REQUIRE_CUDA=cuda>=12.9 brand=tesla,driver>=535,driver<536")), "0,1,2")
	s.want(s.openable(withNode(s.plain(), 1)), "1")

	const unread = "describe GPU 0000:1b:00.0"
	s.refused(s.plain().Ask("0"), unread)
	s.refused(s.gpu().Annotate("gpu-hook.capabilities", "graphics"), unread)
	for _, variable := range []string{"CUDA_VISIBLE_DEVICES=1", "NVIDIA_REQUIRE_CUDA=cuda>=13.2 brand=tesla", "NVIDIA_REQUIRE_X=ARCH>=9", "NVIDIA_REQUIRE_X=cuda>=1,brand=tesla"} {
		s.refused(s.gpu().Setenv(variable), unread)
	}
	s.image.AddCompat(compat, "595.45.04", "13.2", "580")
	s.refused(s.gpu(), unread)
}

func TestAGPUThatWasNeverStartedIsKnownByItsPage(t *testing.T) {
	s := newScene(t)
	s.host.Remove("/proc/driver/nvidia/capabilities/gpu0")
	s.want(s.openable(s.gpu()), "0,1,2")
	s.host.Write(secondPage, strings.Replace(s.host.Read(secondPage), "Excluded:\t No", "Excluded:\t Yes", 1))
	s.want(s.openable(s.gpu()), "1,2")
}

func TestARefusalNamesTheFirstGPUInPCIOrder(t *testing.T) {
	s := newScene(t)
	s.host.AddGPU(0, 2, testbed.V100)
	s.refused(s.gpu().Setenv("NVIDIA_REQUIRE_CUDA=cuda>=99"), testbed.V100.Model)
}
