package discover

import (
	"path"
	"strings"
	"testing"

	"github.com/gpu-hook/gpu-hook/internal/version"
)

func FuzzLists(f *testing.F) {
	for _, name := range []string{"nvidia", "amd", "intel", "wsl2"} {
		if _, err := parseList(name, builtIn(name)); err != nil {
			f.Fatal(err)
		}
		f.Add(builtIn(name))
	}
	f.Add("lib, /usr/lib/libcuda.so.1.1\r\ndev, /dev/nvmap")
	f.Add("//")
	f.Fuzz(func(t *testing.T, text string) {
		entries, _ := parseList("fuzz", text)
		csv, _ := parseJetsonList("fuzz", text)
		for _, e := range append(entries, csv...) {
			// A name becomes a path in the container, or a file name in the driver folder.
			if e.name != path.Clean(e.name) || e.name == "/" || strings.Contains(e.name, "/") != path.IsAbs(e.name) || e.capabilities == 0 ||
				strings.Contains(e.linkName+strings.Join(e.aliases, ""), "/") {
				t.Fatalf("%q gave %+v", text, e)
			}
		}
		if again, _ := parseList("fuzz", " "+strings.ReplaceAll(text, "\n", " \r\n")); len(again) != len(entries) {
			t.Fatalf("%q has %d entries, and with CRLF %d", text, len(entries), len(again))
		}
	})
}

func FuzzKernelText(f *testing.F) {
	f.Add("Model: \t\t NVIDIA H100\nGPU UUID: \t GPU-1\nDevice Minor: \t 3\nGPU Excluded:\t No\n")
	f.Add("NVRM version: NVIDIA UNIX x86_64 Kernel Module  460.80  Fri May  7\n")
	f.Add("Character devices:\n195 nvidia\n239 nvidia-uvm\n\nBlock devices:\n  7 kfd\n")
	f.Add("simd_count 304\nlocation_id 49408\ndrm_render_minor 128\nunique_id 18446744073709551615\n")
	f.Add("GPU 0: A100 (UUID: GPU-1)\n  MIG 1g.5gb Device 0: (UUID: MIG-2)\n")
	f.Fuzz(func(t *testing.T, text string) {
		if gpu, minor, ok := parseInformation(text); ok && (minor > 255 || strings.Contains(gpu.Model+gpu.UUID, "\n")) {
			t.Fatalf("%q gave %+v, minor %d", text, gpu, minor)
		}
		// The version becomes part of a file's name.
		if found := moduleVersion(text); found != "" && !version.Valid(found) {
			t.Fatalf("%q gave the version %q", text, found)
		}
		for name, major := range parseMajors(text) {
			if major >= 1<<12 {
				t.Fatalf("%q gave %s the major %d", text, name, major)
			}
		}
		if node := parseKFDNode(text); node.renderMinor != 0 && !strings.Contains(text, "drm_render_minor ") {
			t.Fatalf("%q gave %+v", text, node)
		}
		for _, uuids := range parseSliceUUIDs(text) {
			if !strings.HasPrefix(uuids[0], "MIG-") {
				t.Fatalf("%q gave %q", text, uuids)
			}
		}
	})
}
