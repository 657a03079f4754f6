package e2e

import (
	"errors"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/gpu-hook/gpu-hook/e2e/testbed"
)

// prefixLoader is the machine's loader, made to read /etc/no.so.cache.
func (s *scene) prefixLoader() string {
	loader := testbed.Tree{T: s, Root: "/"}.Read(testbed.Interpreter(s))
	s.contains(loader, "/etc/ld.so.cache")
	return strings.ReplaceAll(loader, "/etc/ld.so.cache", "/etc/no.so.cache")
}

func exitStatus(result testbed.Result) int {
	if exit, ok := errors.AsType[*exec.ExitError](result.Err); ok {
		return exit.ExitCode()
	}
	return 0
}

func (s *scene) upgradeDriver(to string) {
	s.host.LoadModule(to)
	s.host.InstallLibraries(testbed.SystemFolder, to)
}

func TestALinkFolderServesALoaderThatIgnoresTheCache(t *testing.T) {
	s := newScene(t)
	stack := s.Tree("stack")
	links := stack.Path("host_injections/nvidia")
	// As in EESSI, a link leads to a folder that nobody has made yet.
	stack.Link("lib/nvidia", links)
	stack.Write("ld.so", s.prefixLoader())
	stack.Write("probe", s.probeWith("-Wl,--disable-new-dtags,--dynamic-linker,"+stack.Path("ld.so")+",-rpath,"+stack.Path("lib/nvidia")))
	load := func() string {
		return testbed.Run(stack.Path("probe"), "load", "libcuda.so.1", "libcuda.so", "libGLX_nvidia.so.0").OK(s)
	}
	s.host.AddLibrary(testbed.SystemFolder+"/libunrelated.so.1", library("libunrelated.so.1", ""))
	if testbed.RealDriver == "" {
		s.want(load(), "absent", "absent", "absent")
	}

	testbed.Run("sh", "-c", `umask 077; exec "$0" --host-root "$1" link "$2"`, s.Hook, s.host.Root, stack.Path("lib/nvidia")).OK(s)
	s.contains(load(), version+"\n"+version+"\n")
	snapshot := testbed.Tree{T: s, Root: links}.Snapshot()
	s.want(snapshot[""]+" "+snapshot["/driver_version.txt"][:10], "drwxr-xr-x -rw-r--r--")
	s.want(stack.Read("lib/nvidia/driver_version.txt")+stack.Read("lib/nvidia/cuda_version.txt"), version, "13.0", "")
	s.lacks(strings.Join(slices.Collect(maps.Keys(snapshot)), " "), "unrelated", "GLX", "nvidia-smi")

	s.cli("link", links, "--capabilities", "compute,graphics").OK(s)
	s.upgradeDriver(laterVersion)
	s.cli("link", links).OK(s)
	s.want(load(), laterVersion, laterVersion, laterVersion)
}

func TestLinkRefreshesOnlyItsOwnEntries(t *testing.T) {
	s := newScene(t)
	links := s.Tree("links")
	check := func() int { return exitStatus(s.cli("link", "--check", links.Root)) }
	links.Write("README", "the site's")
	links.Link("libsite.so", "/nowhere")
	if check() != 2 || len(links.Snapshot()) != 3 {
		t.Errorf("--check of an empty folder: status %d, entries %v", check(), links.Snapshot())
	}
	s.cli("link", links.Root).OK(s)
	same := s.unchanged(links)
	s.cli("link", links.Root).OK(s)
	s.cli("link", links.Root, "--check").OK(s)
	same()

	s.upgradeDriver(laterVersion)
	s.oneLine(s.cli("link", "--check", links.Root).Stderr, "is stale")
	// One of our names that the site has taken over, and that the new driver does not use.
	links.Link("libnvidia-gpucomp.so."+version, "/the/site's")
	s.cli("link", links.Root).OK(s)
	var old []string
	for name, description := range links.Snapshot() {
		if strings.Contains(name+description, version) || !strings.Contains(description, laterVersion) && !strings.HasSuffix(name, ".txt") {
			old = append(old, name)
		}
	}
	s.want(strings.Join(slices.Sorted(slices.Values(old)), " "), " /.gpu-hook.json /README /libnvidia-gpucomp.so."+version+" /libsite.so")

	links.Write("libcuda.so.1", "the site's")
	defer s.unchanged(links)()
	s.upgradeDriver(version)
	s.oneLine(s.cli("link", links.Root).Stderr, "was not made by gpu-hook")
}

func TestAJobNeverSeesABrokenLinkFolder(t *testing.T) {
	s := newScene(t)
	links := s.Tree("links")
	s.cli("link", links.Root).OK(s)
	var stop atomic.Bool
	var looks, broken int
	var job sync.WaitGroup
	s.Go(&job, func() {
		for ; !stop.Load(); looks++ {
			for _, name := range []string{"libcuda.so", "libcuda.so.1", "libnvidia-ml.so.1", "driver_version.txt"} {
				if info, err := os.Stat(links.Path(name)); err != nil || info.Size() == 0 {
					broken++
				}
			}
		}
	})
	s.upgradeDriver(laterVersion)
	for i := range 20 {
		s.host.LoadModule([]string{laterVersion, version}[i%2])
		s.cli("link", links.Root).OK(s)
	}
	stop.Store(true)
	job.Wait()
	if looks == 0 || broken > 0 {
		t.Errorf("%d of %d looks found it broken", broken, looks)
	}
}

func TestLinksInANodeImageAreForWhenItHasBooted(t *testing.T) {
	s := newScene(t)
	s.host.Remove("/proc", "/sys", "/dev")
	s.cli("link", s.host.Path("/opt/links")).OK(s)
	s.contains(s.host.Snapshot()["/opt/links/libcuda.so"], " -> "+testbed.SystemFolder+"/libcuda.so."+version)
}

func TestEnvPreload(t *testing.T) {
	s := newScene(t)
	const jit = "libnvidia-ptxjitcompiler.so"
	s.host.AddLibrary(testbed.SystemFolder+"/"+jit+"."+version, testbed.Binary{SONAME: jit + ".1", Identity: version, Needs: []string{"libnvidia-gpucomp.so." + version}})
	settings := s.cli("env", "preload").OK(s)
	s.lacks(settings, "opencl", "debugger", "pkcs11")
	s.image.Write("/ld.so", s.prefixLoader())
	c := s.plain().WithoutHook().Volume(s.host.Root, s.host.Root)
	s.want(c.Sh(settings+"\n/ld.so /usr/bin/"+loadThree), version, version, version)
}

func TestListShowsTheNewestCUDA(t *testing.T) {
	s := newScene(t)
	s.contains(s.cli("list").OK(s), "Newest CUDA:    13.0\n")
	s.upgradeDriver("999.1")
	s.contains(s.cli("list").OK(s), "13.4 or later")
}

// The program's loader reads no /etc/ld.so.cache, as in an image built with Nix.
func TestANixImage(t *testing.T) {
	each(t, map[string]bool{"writable": false, "read-only": true}, func(s *scene, readOnly bool) {
		const glibc = "/nix/store/abc-glibc"
		s.image.Write(glibc+"/lib/ld.so", s.prefixLoader())
		s.image.Mkdir("/run")
		run := func(flags string) string {
			s.image.Write("/nix/store/app", s.probeWith("-Wl,--dynamic-linker,"+glibc+"/lib/ld.so"+flags))
			c := s.gpu()
			c.Root.Readonly = readOnly
			return c.Run("/nix/store/app", "load", "libcuda.so.1").OK(s)
		}
		s.want(run(""), "absent")
		s.want(run(",-rpath,/run/opengl-driver/lib"), version)
		// Nix's loader reads the cache under its own prefix, which the link stands for.
		s.image.Link("/etc/no.so.cache", glibc+"/etc/ld.so.cache")
		s.want(run(""), version)
	})
}

func TestMuslsPathFile(t *testing.T) {
	type layout struct {
		pathFile, own string
		readOnly      bool
	}
	each(t, map[string]layout{
		"no path file":            {own: "/usr/local/lib"},
		"no path file, read-only": {own: "/usr/local/lib", readOnly: true},
		"a path file":             {pathFile: "/lib:/opt/lib", own: "/opt/lib"},
		"a path file, read-only":  {pathFile: "/lib\n/opt/lib\n", own: "/opt/lib", readOnly: true},
	}, func(s *scene, l layout) {
		const musl = "/lib/ld-musl-x86_64.so.1"
		s.image.Write("/usr/bin/probe", testbed.Compile(s, testbed.Binary{Source: "probe.c", Compiler: "musl-gcc"}))
		s.image.Copy(musl, musl)
		s.image.AddLibrary(l.own+"/libown.so.1", testbed.Binary{SONAME: "libown.so.1", Identity: "image", Compiler: "musl-gcc"})
		if l.pathFile != "" {
			s.image.Write("/etc/ld-musl-x86_64.path", l.pathFile)
		}
		for range 2 {
			c := s.gpu()
			c.Root.Readonly = l.readOnly
			s.want(c.Run("probe", "load", "libcuda.so.1", "libown.so.1").OK(s), version, "image")
			s.contains(c.Log(), "needs glibc")
		}
		s.contains(s.cli("doctor", "--rootfs", s.image.Root, "probe").Stdout, "FAULT  it uses musl", "libcuda.so.1 is the host's")
	})
}
