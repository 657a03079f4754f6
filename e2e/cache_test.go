package e2e

import (
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/gpu-hook/gpu-hook/e2e/testbed"
)

// addCachedLibraries adds libraries that only the cache leads to, with names
// that sort on both sides of the driver's.
func (s *scene) addCachedLibraries() (names []string) {
	names = []string{"libaaa.so.1", "libcuda.so.10", "libcudart.so.12", "libnvidia-m.so.9", "libzzz.so.1", "libé.so.1"}
	for _, name := range names {
		s.image.AddLibrary("/opt/lib/"+name, library(name, "image"))
	}
	s.image.Write("/etc/ld.so.conf.d/opt.conf", "/opt/lib\n")
	return names
}

func TestEveryCacheFormatIsKeptWhole(t *testing.T) {
	each(t, map[string]string{"old": "old", "compat": "compat", "new": "new"}, func(s *scene, format string) {
		names := s.addCachedLibraries()
		s.image.Ldconfig("-c", format)
		before := s.image.CacheListing()

		s.want(s.gpu().Sh("probe load libcuda.so.1 "+strings.Join(names, " ")), append([]string{version}, slices.Repeat([]string{"image"}, len(names))...)...)
		after := s.image.CacheListing()
		s.contains(strings.Join(after, "\n"), "=> "+folder+"/libcuda.so.1")
		s.want(strings.Join(slices.DeleteFunc(after, func(e string) bool { return strings.Contains(e, folder) }), "\n"), before...)
	})
}

func TestTheCacheIsTheOneThatLdconfigWouldWrite(t *testing.T) {
	s := newScene(t)
	s.addCachedLibraries()
	s.image.Ldconfig()
	listings := strings.Split(s.gpu().Sh("ldconfig -p; echo ===; ldconfig; ldconfig -p"), "===")
	entries := func(listing string) []string {
		// ldconfig also indexes the links that are there for the linker.
		return slices.DeleteFunc(strings.Split(listing, "\n"), func(line string) bool { return !strings.Contains(line, "=>") || strings.HasSuffix(line, ".so") })
	}
	s.want(strings.Join(entries(listings[0]), "\n"), entries(listings[1])...)
}

func TestHwcapsEntriesSurvive(t *testing.T) {
	s := newScene(t)
	testbed.Need(s, runtime.GOARCH == "amd64", "x86-64, for its glibc-hwcaps folders")
	s.addCachedLibraries()
	s.image.AddLibrary("/opt/lib/glibc-hwcaps/x86-64-v2/libzzz.so.1", library("libzzz.so.1", "optimised"))
	s.image.AddLibrary("/opt/lib/glibc-hwcaps/never-supported/libaaa.so.1", library("libaaa.so.1", "optimised"))
	s.image.AddLibrary("/opt/lib/glibc-hwcaps/x86-64-v2/libcuda.so.1", library("libcuda.so.1", "optimised"))
	for _, format := range []string{"new", "compat"} {
		s.image.Ldconfig("-c", format)
		s.want(s.gpu().Sh("probe load libzzz.so.1 libaaa.so.1 libcuda.so.1"), "optimised", "image", version)
		s.contains(strings.Join(s.image.CacheListing(), "\n"), `hwcap: "x86-64-v2") => /opt/lib/glibc-hwcaps/x86-64-v2/libzzz.so.1`, `hwcap: "never-supported"`)
	}
}

func TestACacheIsMadeWhereThereIsNone(t *testing.T) {
	each(t, map[string]func(*scene, *testbed.Container){
		"distroless": func(s *scene, _ *testbed.Container) {
			s.image.Remove("/etc/ld.so.cache", "/etc/ld.so.conf", "/etc/ld.so.conf.d")
		},
		"distroless, read-only": func(s *scene, c *testbed.Container) { s.image.Remove("/etc/ld.so.cache"); c.Root.Readonly = true },
		"no /etc":               func(s *scene, _ *testbed.Container) { s.image.Remove("/etc") },
		"an empty file":         func(s *scene, _ *testbed.Container) { s.image.Write("/etc/ld.so.cache", "") },
	}, func(s *scene, strip func(*scene, *testbed.Container)) {
		c := s.gpu()
		strip(s, c)
		s.contains(c.Sh("cuda-app; ldconfig -p"), "CUDA sees 3 GPUs", "gpu-hook/libcuda.so.1")
	})
}

func TestADamagedCacheIsRefusedAndKept(t *testing.T) {
	s := newScene(t)
	s.image.Write("/etc/ld.so.cache", s.image.Read("/etc/ld.so.cache")[:100])
	defer s.unchanged(s.image)()
	s.refused(s.gpu(), `ld.so.cache" is damaged`, "run ldconfig")
}
