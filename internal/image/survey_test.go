package image

import (
	"fmt"
	"os"
	"path"
	"reflect"
	"slices"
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

func TestReadingAheadChangesNoFacts(t *testing.T) {
	image := testbed.Tree{T: t, Root: t.TempDir()}
	for _, file := range []string{"/usr/bin/nvidia-smi", "/usr/bin/guessed", "/stubs/libcuda.so.1", "/usr/lib/libcuda.so", "/usr/local/cuda/compat/libcuda.so.999.1"} {
		image.Write(file, "")
	}
	image.Link("/bin", "usr/bin")
	image.Link("/usr/bin/dead", "nowhere")
	spec := new(request.Spec)
	spec.Root.Path, spec.Process.Env = image.Root, []string{"LD_LIBRARY_PATH=/stubs:/absent"}
	survey := func(wanted Wanted, likely *Wanted) (*Facts, error) {
		root, err := Open(spec)
		testbed.Must(t, err)
		defer root.Close()
		if likely != nil {
			root.ReadAhead(*likely)
		}
		return root.Survey(wanted)
	}
	native := elfinfo.Native()
	full := Wanted{Arch: native, Libraries: []string{"libcuda.so.1", "libcuda.so"}, Programs: []string{"nvidia-smi", "dead", "absent"}, Paths: []string{"/usr/lib/libcuda.so", "/a/b"}, Compat: true}
	nodesOnly := Wanted{Arch: native, Paths: []string{"/dev/kfd"}}
	wrong := Wanted{Arch: native, Libraries: []string{"libother.so"}, Programs: slices.Repeat([]string{"guessed"}, 2*maxGuesses)}
	for _, cacheIsDamaged := range []bool{false, true} {
		if cacheIsDamaged {
			image.Write("/etc/ld.so.cache", "glibc-ld.so.cache1.1")
		}
		for _, wanted := range []Wanted{full, nodesOnly} {
			want, wantErr := survey(wanted, nil)
			if (wantErr != nil) != (cacheIsDamaged && wanted.Libraries != nil) {
				t.Fatalf("%+v: got %v", wanted, wantErr)
			}
			for _, likely := range []Wanted{full, wrong, {Arch: elfinfo.S390X}} {
				if got, err := survey(wanted, &likely); fmt.Sprint(err) != fmt.Sprint(wantErr) || !reflect.DeepEqual(got, want) {
					t.Errorf("%+v after a guess of %+v: got %+v, %v; want %+v, %v", wanted, likely, got, err, want, wantErr)
				}
			}
		}
	}
}
