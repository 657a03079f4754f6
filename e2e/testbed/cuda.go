package testbed

import (
	"strconv"
	"strings"
)

// Stubs is where AddToolkit puts them.
const Stubs = "/usr/local/cuda/lib64/stubs"

// AddToolkit lays NVIDIA's real stubs out as NVIDIA's devel images do.
func (b *Bed) AddToolkit(image Tree) {
	image.Remove("/usr/local/cuda")
	image.Link("/usr/local/cuda", "cuda-13.2")
	image.Link("/usr/local/cuda-13.2/lib64", "targets/x86_64-linux/lib")
	for _, name := range []string{"libcuda.so", "libnvidia-ml.so"} {
		stub := "/targets/x86_64-linux/lib/stubs/" + name
		image.Copy(b.Unpacked("cuda").Path(stub), "/usr/local/cuda-13.2"+stub)
	}
}

// RealCompat is the folder of NVIDIA's real compat package, version 595.45.04.
func (b *Bed) RealCompat() string { return b.Unpacked("cuda").Path("cuda-compat") }

// AddCompat adds a small stand-in for a compat package. Its note lists these
// driver branches; with none it has no note. Its identity is "compat VERSION".
func (t Tree) AddCompat(folder, version, cuda string, branches ...string) {
	libcuda := Binary{Source: "driver.c", SONAME: "libcuda.so.1", Identity: "compat " + version}
	if len(branches) > 0 {
		note := `{"format":1,"CUDA version":"` + cuda + `","driver":[` + strings.Join(branches, ",") + `],"device":[1,2,14]}`
		libcuda.Flags = []string{"-DNOTE=" + strconv.Quote(note)}
	}
	t.AddLibrary(folder+"/libcuda.so."+version, libcuda)
	t.Link(folder+"/libcuda.so", "libcuda.so.1")
	for _, stem := range []string{"libnvidia-ptxjitcompiler.so", "libnvidia-ml.so"} {
		t.AddLibrary(folder+"/"+stem+"."+version, Binary{SONAME: stem + ".1", Identity: libcuda.Identity})
	}
}
