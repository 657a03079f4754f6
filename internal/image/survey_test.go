package image

import (
	"os"
	"path"
	"strings"
	"testing"

	"github.com/gpu-hook/gpu-hook/e2e/testbed"
	"github.com/gpu-hook/gpu-hook/internal/elfinfo"
	"github.com/gpu-hook/gpu-hook/internal/request"
)

// The text is read as ld.so.conf, as a script and as a search path.
func FuzzSurvey(f *testing.F) {
	f.Add("include ld.so.conf.d/*.conf /*/[a-z]*\n/opt/lib=libc6 # x\n", "$ORIGIN/../lib::/stubs;..")
	f.Add("#!/usr/bin/env -S A=1 entry\n", "/../../etc")
	f.Add("/a\x00", "\x00")
	image := testbed.Tree{T: f, Root: f.TempDir()}
	image.Write("/etc/ld.so.conf.d/0.conf", "/stubs\n")
	image.Write("/stubs/libcuda.so.1", "")
	image.Link("/bin/entry", "/etc/ld.so.conf")
	f.Fuzz(func(t *testing.T, text, searchPath string) {
		testbed.Must(t, os.WriteFile(image.Path("/etc/ld.so.conf"), []byte(text), 0o644))
		spec := new(request.Spec)
		spec.Root.Path, spec.Process.Args, spec.Process.Env = image.Root, []string{"entry"}, []string{"LD_LIBRARY_PATH=" + searchPath, "CUDA_HOME=" + searchPath}
		root, err := Preview(spec)
		testbed.Must(t, err)
		defer root.Close()
		facts, err := root.Survey(Wanted{Arch: elfinfo.Native(), Libraries: []string{"libcuda.so.1"}, Compat: true, StandIns: []string{"libcuda.so.1"}})
		if err != nil {
			if !strings.Contains(err.Error(), "; ") {
				t.Fatalf("a refusal with no fix: %v", err)
			}
			return
		}
		for _, rival := range facts.Rivals {
			if rival.Path != path.Clean(rival.Path) || facts.Entry(rival.Path).Kind != Regular {
				t.Fatalf("got the rival %+v", rival)
			}
		}
	})
}
