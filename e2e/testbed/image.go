package testbed

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/gpu-hook/gpu-hook/internal/elfinfo"
)

// SmallImage has the machine's loader and ldconfig, a shell, a few tools, the
// probe and cuda-app. It is laid out as Debian is.
func (b *Bed) SmallImage() Tree {
	image := b.Tree("image")
	for _, folder := range []string{"bin", "sbin", "lib", "lib64"} {
		image.Mkdir("/usr/" + folder)
		image.Link(folder, "usr/"+folder)
	}
	for _, folder := range []string{"/dev", "/proc", "/sys", "/tmp", "/etc/ld.so.conf.d", "/usr/local/bin", "/usr/local/sbin", "/usr/local/lib"} {
		image.Mkdir(folder)
	}
	image.AddPrograms("sh", "true", "cat", "ls", "stat", "sleep")
	ldconfig := Find(b, "ldconfig")
	if _, err := os.Stat(ldconfig + ".real"); err == nil {
		ldconfig += ".real" // Ubuntu's ldconfig is a script around it
	}
	image.Copy(ldconfig, "/usr/sbin/ldconfig")
	// The real driver needs these parts of glibc too.
	for _, name := range []string{"libm.so.6", "libdl.so.2", "libpthread.so.0", "librt.so.1"} {
		library := filepath.Dir(Glibc(b)) + "/" + name
		image.Copy(library, library)
	}
	image.Write("/etc/ld.so.conf", "include /etc/ld.so.conf.d/*.conf\n")
	image.Write("/etc/ld.so.conf.d/libc.conf", "/usr/local/lib\n")
	image.addProbes()
	image.Ldconfig()
	return image
}

// Interpreter is the machine's dynamic loader.
func Interpreter(t T) string {
	program, err := elfinfo.Read(strings.NewReader(Compile(t, Binary{Source: "peak.c"})))
	Must(t, err)
	return program.Interpreter
}

// Glibc is the machine's libc.so.6.
func Glibc(t T) string {
	for _, library := range librariesOf(Find(t, "sh")) {
		if filepath.Base(library) == "libc.so.6" {
			return library
		}
	}
	Need(t, false, "a machine with glibc")
	return ""
}

func (t Tree) addProbes() {
	t.Write("/usr/bin/probe", Compile(t, Binary{Source: "probe.c", Flags: []string{"-ldl"}}))
	t.Write("/usr/bin/cuda-app", Compile(t, Binary{Source: "cuda-app.c", Needs: []string{"libcuda.so.1"}}))
}

var (
	libraryPath = regexp.MustCompile(`(/\S+) \(0x`)
	lddListings sync.Map
)

func librariesOf(program string) (libraries []string) {
	listing, known := lddListings.Load(program)
	if !known {
		listing = Run("ldd", program).Stdout // names none for a static program
		lddListings.Store(program, listing)
	}
	for _, match := range libraryPath.FindAllStringSubmatch(listing.(string), -1) {
		libraries = append(libraries, match[1])
	}
	return libraries
}

// AddPrograms copies programs of the machine to /usr/bin, with their libraries.
func (t Tree) AddPrograms(names ...string) {
	t.Helper()
	for _, name := range names {
		program := Find(t, name)
		t.Copy(program, "/usr/bin/"+name)
		for _, library := range librariesOf(program) {
			if _, err := os.Stat(t.Path(library)); err != nil {
				t.Copy(library, library)
			}
		}
	}
}

var driverFile = regexp.MustCompile(`^(libcuda\.so|libcudadebugger|libnvidia-|libnvcuvid|libnvoptix|lib\w+_nvidia\.so|nvidia-)`)

// LargeImage is the machine's own root, with its compilers and packages, and
// without any driver that it has. Changes go to memory.
func (b *Bed) LargeImage() Tree {
	image := b.Tree("image")
	b.Overlay(image.Root, b.LargeLayers()...)
	return image
}

// LargeLayers are the lower folders of a LargeImage.
func (b *Bed) LargeLayers() []string {
	image := b.Tree("image")
	upper := b.Overlay(image.Root, "/")
	image.addProbes()
	if RealDriver != "" {
		for _, folder := range []string{"/usr/bin", "/usr/lib", "/usr/lib64", SystemFolder, "/usr/local/nvidia/lib64", "/usr/local/nvidia/bin"} {
			entries, _ := os.ReadDir(image.Path(folder)) // most machines lack some
			for _, entry := range entries {
				if driverFile.MatchString(entry.Name()) {
					image.Remove(filepath.Join(folder, entry.Name()))
				}
			}
		}
		image.Ldconfig()
	}
	Must(b, unix.Unmount(image.Root, unix.MNT_DETACH))
	return []string{upper.Root, "/"}
}

// Squash returns the image on a file system that cannot be written.
func (b *Bed) Squash(image Tree) Tree {
	file, squashed := b.Tree("squashfs").Path("image"), b.Tree("image")
	Run(Find(b, "mksquashfs"), image.Root, file, "-quiet", "-no-progress", "-noappend").OK(b)
	Run("mount", "-t", "squashfs", "-o", "loop,ro", file, squashed.Root).OK(b)
	return squashed
}

// Tar packs the tree for an engine to import.
func (b *Bed) Tar(image Tree) (file string) {
	file = b.Tree("tar").Path("image.tar")
	Run("tar", "-C", image.Root, "-cf", file, ".").OK(b)
	return file
}

// CacheListing is what the real `ldconfig -p` makes of the tree's cache.
func (t Tree) CacheListing() []string {
	t.Helper()
	var entries []string
	for line := range strings.Lines(Run(Find(t, "ldconfig"), "-p", "-C", t.Path("/etc/ld.so.cache")).OK(t)) {
		if strings.Contains(line, " => ") {
			entries = append(entries, strings.TrimSpace(line))
		}
	}
	return entries
}

// AddLoaders gives an image Debian's Vulkan, EGL and OpenCL loaders, and the
// program `graphics`, which starts them.
func (b *Bed) AddLoaders(image Tree) {
	for _, name := range []string{"libvulkan.so.1", "libEGL.so.1", "libGLdispatch.so.0", "libOpenCL.so.1"} {
		image.Copy(b.Unpacked("loaders").Path(SystemFolder+"/"+name), SystemFolder+"/"+name)
	}
	image.Write("/usr/bin/graphics", Compile(b, Binary{Source: "graphics.c", Flags: []string{"-ldl"}}))
	image.Ldconfig()
}
