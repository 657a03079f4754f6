package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/gpu-hook/gpu-hook/e2e/testbed"
)

func TestInputPastALimitIsRefused(t *testing.T) {
	cases := map[string]testbed.Excess{}
	for _, excess := range testbed.Excesses {
		cases[excess.Name] = excess
	}
	each(t, cases, func(s *scene, excess testbed.Excess) {
		c := s.gpu()
		excess.Apply(c, s.image)
		defer s.unchanged(s.image)()
		s.refused(c, excess.Refusal)
	})
}

func TestAStatePastTheLimitIsRefused(t *testing.T) {
	s := newScene(t)
	s.oneLine(testbed.Run("sh", "-c", `yes " " | "$0" prestart`, s.Hook).Stderr, "larger than 4 MiB")
}

func TestLargeInputBelowTheLimitsWorks(t *testing.T) {
	s := newScene(t)
	s.image.GrowCache(20_000)
	var folders []string
	for i := range 500 {
		folders = append(folders, fmt.Sprint("/opt/spack/package-", i, "/lib"))
		s.image.Mkdir(folders[i])
	}
	s.image.AddLibrary(folders[499]+"/libcuda.so", library("libcuda.so.1", "stub"))
	c := s.gpu().Setenv("LD_LIBRARY_PATH=" + strings.Join(folders, ":"))
	c.AddVolumes(2000)
	s.want(c.Sh("cuda-app"), "CUDA sees 3 GPUs")
	if entries := len(s.image.CacheListing()); entries < 20_010 {
		t.Errorf("the cache has %d entries", entries)
	}
}

// The kernel follows 40 links, and the loader would get no further either.
func TestALinkLoopIsLikeAMissingFile(t *testing.T) {
	s := newScene(t)
	for _, path := range []string{"/etc/ld.so.cache", "/stubs", "/usr/local/bin"} {
		s.image.Link(path, path)
	}
	s.want(s.gpu().Setenv("LD_LIBRARY_PATH=/stubs", "PATH=/usr/bin:/usr/local/bin").Sh("cuda-app; nvidia-smi"), "CUDA sees 3 GPUs", smiOutput)
}
