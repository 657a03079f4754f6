package discover

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/gpu-hook/gpu-hook/e2e/testbed"
	"github.com/gpu-hook/gpu-hook/internal/request"
)

const loaded = testbed.Version

// newHost has a loaded module and no libraries.
func newHost(t *testing.T, minors ...uint32) testbed.Host {
	t.Helper()
	t.Parallel()
	testbed.Need(t, os.Geteuid() == 0, "root, to make device nodes")
	h := testbed.Host{Tree: testbed.Tree{T: t, Root: t.TempDir()}}
	h.LoadModule(loaded, minors...)
	return h
}

func nvidia(t *testing.T, h testbed.Host, capabilities request.Capabilities) *Driver {
	t.Helper()
	host, err := OpenHost(h.Root)
	testbed.Must(t, err)
	driver, err := host.Find(request.NVIDIA, Query{Capabilities: capabilities})
	testbed.Must(t, err)
	return driver
}

// wantFile checks where, inside the host, the file with this SONAME or name is.
func wantFile(t *testing.T, h testbed.Host, d *Driver, name, want string) {
	t.Helper()
	got := ""
	if at := slices.IndexFunc(d.Files, func(f File) bool { return f.SONAME == name || f.Name == name }); at >= 0 {
		got = strings.TrimPrefix(d.Files[at].HostPath, h.Root)
	}
	if got != want {
		t.Errorf("%s: got %q, want %q; passed over %v", name, got, want, d.Rejected)
	}
}

func TestGPUsAreNumberedInPCIOrder(t *testing.T) {
	h := newHost(t, 3, 1, 0, 2)
	h.Remove("/dev/nvidia1")
	excluded := "/proc/driver/nvidia/gpus/" + testbed.PCI(2) + "/information"
	h.Write(excluded, strings.Replace(h.Read(excluded), "Excluded:\t No", "Excluded:\t Yes", 1))
	var got []string
	for _, gpu := range nvidia(t, h, request.Utility).GPUs {
		got = append(got, fmt.Sprint(gpu.Index, " ", gpu.Node.Name))
	}
	if want := []string{"0 /dev/nvidia3", "-1 /dev/nvidia1", "1 /dev/nvidia2"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestModuleVersion(t *testing.T) {
	for text, want := range map[string]string{
		"NVRM version: NVIDIA UNIX Open Kernel Module for x86_64  580.178.04  Release Build\n":   "580.178.04",
		"NVRM version: NVIDIA UNIX x86_64 Kernel Module  460.80  Fri May  7 06:55:54 UTC 2021\n": "460.80",
		"none here\nGCC version: 123.4\n": "",
	} {
		if got := moduleVersion(text); got != want {
			t.Errorf("%q: got %q, want %q", text, got, want)
		}
	}
}

func TestTheModulePicksAmongVersionsWhateverTheLinksSay(t *testing.T) {
	h := newHost(t, 0)
	h.InstallLibraries("/usr/lib64", loaded)
	h.InstallLibraries("/usr/lib64", "590.1")
	h.AddLibrary("/usr/local/cuda/stubs/libcuda.so", testbed.Binary{SONAME: "libcuda.so.1"})
	h.Ldconfig("/usr/local/cuda/stubs", "/usr/lib64")
	wantFile(t, h, nvidia(t, h, request.Compute), "libcuda.so.1", "/usr/lib64/libcuda.so."+loaded)

	h.Remove("/proc", "/sys")
	wantFile(t, h, nvidia(t, h, request.Compute), "libcuda.so.1", "/usr/lib64/libcuda.so.590.1")
}

func TestTheCacheLeadsToUnknownFoldersThroughAbsoluteLinks(t *testing.T) {
	h := newHost(t, 0)
	h.InstallLibraries("/srv/driver/lib", loaded)
	h.InstallPrograms("/srv/driver/bin")
	h.Write("/usr/bin/nvidia-smi", "#!/bin/sh\nexec /srv/driver/bin/nvidia-smi\n")
	wantFile(t, h, nvidia(t, h, request.DefaultCapabilities), "libcuda.so.1", "")

	h.Link("/etc/alternatives/ml", "/srv/driver/lib/libnvidia-ml.so.1")
	h.Link("/opt/links/libnvidia-ml.so.1", "/etc/alternatives/ml")
	h.Ldconfig("/opt/links")
	d := nvidia(t, h, request.DefaultCapabilities)
	wantFile(t, h, d, "libcuda.so.1", "/srv/driver/lib/libcuda.so."+loaded)
	wantFile(t, h, d, "nvidia-smi", "/srv/driver/bin/nvidia-smi")
}

func TestFilesWithTheRightNameAndWrongContentsArePassedOver(t *testing.T) {
	right := testbed.Compile(t, testbed.Binary{SONAME: "libcuda.so.1"})
	first := testbed.SystemFolder + "/libcuda.so." + loaded
	for reason, spoil := range map[string]func(testbed.Host){
		"not an ELF file": func(h testbed.Host) { h.Write(first, "") },
		"damaged ELF":     func(h testbed.Host) { h.Write(first, right[:1000]) },
		"built for":       func(h testbed.Host) { h.Write(first, right[:18]+"\x15\x00"+right[20:]) },
		"its SONAME":      func(h testbed.Host) { h.AddLibrary(first, testbed.Binary{SONAME: "libother.so.1"}) },
		"is not version":  func(h testbed.Host) { h.Write("/stubs/libcuda.so", right); h.Link(first, "/stubs/libcuda.so") },
		"another driver": func(h testbed.Host) {
			h.AddLibrary(first, testbed.Binary{SONAME: "libcuda.so.1", Needs: []string{"libnvidia-gpucomp.so.470.1"}})
		},
	} {
		t.Run(reason, func(t *testing.T) {
			h := newHost(t, 0)
			spoil(h)
			h.Write("/usr/lib64/libcuda.so."+loaded, right)
			d := nvidia(t, h, request.Compute)
			wantFile(t, h, d, "libcuda.so.1", "/usr/lib64/libcuda.so."+loaded)
			if !strings.Contains(fmt.Sprint(d.Rejected), reason) {
				t.Errorf("passed over %v", d.Rejected)
			}
		})
	}
}

func TestTheDriversOwnDependenciesFollowIt(t *testing.T) {
	h := newHost(t, 0)
	h.InstallLibraries("/usr/lib64", loaded)
	unlisted := "libnvidia-unlisted.so." + loaded
	h.AddLibrary("/usr/lib64/"+unlisted, testbed.Binary{SONAME: unlisted, Needs: []string{"libnvidia-ml.so.1"}})
	h.AddLibrary("/usr/lib64/libX11.so.6", testbed.Binary{SONAME: "libX11.so.6"})
	h.AddLibrary("/usr/lib64/libnvidia-ml.so."+loaded, testbed.Binary{SONAME: "libnvidia-ml.so.1", Needs: []string{unlisted, "libnvcuvid.so.1", "libX11.so.6"}})
	d := nvidia(t, h, request.Utility)
	wantFile(t, h, d, unlisted, "/usr/lib64/"+unlisted)
	wantFile(t, h, d, "libnvcuvid.so.1", "/usr/lib64/libnvcuvid.so."+loaded)
	wantFile(t, h, d, "libX11.so.6", "")

	h.Remove("/usr/lib64/" + unlisted)
	if d := nvidia(t, h, request.Utility); len(d.Missing) != 1 || !strings.Contains(fmt.Sprint(d.Rejected), "needs "+unlisted) {
		t.Errorf("missing %v, passed over %v", d.Missing, d.Rejected)
	}
}
