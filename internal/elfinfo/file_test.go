package elfinfo_test

import (
	"bytes"
	"cmp"
	"debug/elf"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gpu-hook/gpu-hook/e2e/testbed"
	"github.com/gpu-hook/gpu-hook/internal/elfinfo"
)

func TestAgreesWithDebugELFOnTheMachinesLibraries(t *testing.T) {
	paths, _ := filepath.Glob(filepath.Dir(testbed.Glibc(t)) + "/lib*.so.?")
	// Under an emulator that is not the test's own architecture.
	machine := map[string]elfinfo.Arch{"x86_64-linux-gnu": elfinfo.X8664, "aarch64-linux-gnu": elfinfo.AArch64}[filepath.Base(filepath.Dir(testbed.Glibc(t)))]
	machine, compared := cmp.Or(machine, elfinfo.Native()), 0
	for _, path := range paths {
		reference, err := elf.Open(path)
		if err != nil {
			continue
		}
		file, err := os.Open(path)
		testbed.Must(t, err)
		got, err := elfinfo.Read(file)
		testbed.Must(t, err)
		one := func(tag elf.DynTag) string {
			values, _ := reference.DynString(tag)
			return strings.Join(values, "")
		}
		needed, _ := reference.ImportedLibraries()
		if got.SONAME != one(elf.DT_SONAME) || got.RunPath != one(elf.DT_RUNPATH) || !slices.Equal(got.Needed, needed) || got.Arch != machine {
			t.Errorf("%s: got %+v", path, got)
		}
		testbed.Must(t, errors.Join(file.Close(), reference.Close()))
		compared++
	}
	if compared < 5 {
		t.Fatalf("only %d libraries were compared", compared)
	}
}

func TestReadsLongSearchPathsAndTheInterpreter(t *testing.T) {
	long := strings.Repeat("/opt/spack/some-package/lib:", 300)
	program := testbed.Compile(t, testbed.Binary{Source: "probe.c", Flags: []string{"-ldl", "-Wl,--disable-new-dtags,-rpath," + long + "/end"}})
	got, err := elfinfo.Read(strings.NewReader(program))
	testbed.Must(t, err)
	if !strings.HasSuffix(got.RPath, "/lib:/end") || got.RunPath != "" || !strings.Contains(got.Interpreter, "/ld") {
		t.Errorf("got %+v", got)
	}
}

func TestOtherFilesAreNotELF(t *testing.T) {
	for _, content := range []string{"", "\x7fELF", "#!/bin/sh\n" + strings.Repeat("true\n", 50)} {
		if _, err := elfinfo.Read(strings.NewReader(content)); !errors.Is(err, elfinfo.ErrNotELF) {
			t.Errorf("%q: got %v", content, err)
		}
	}
}

func FuzzRead(f *testing.F) {
	f.Add([]byte(testbed.Compile(f, testbed.Binary{Source: "driver.c", SONAME: "liba.so.1", Needs: []string{"libb.so.1"}, Flags: []string{"-s", "-Wl,-z,noseparate-code"}})))
	f.Fuzz(func(t *testing.T, data []byte) {
		file, err := elfinfo.Read(bytes.NewReader(data))
		if err != nil {
			return
		}
		note, _ := file.Note("GNU")
		needed, _ := file.VersionsNeeded()
		defined, _ := file.VersionsDefined()
		for _, version := range needed {
			defined = append(defined, version.Name)
		}
		for _, text := range append(defined, file.SONAME, string(note)) {
			if !bytes.Contains(data, []byte(text)) {
				t.Fatalf("%q is not in the file", text)
			}
		}
	})
}
