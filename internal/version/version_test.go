package version

import "testing"

func TestOfLibrary(t *testing.T) {
	for name, want := range map[string]string{
		"libcuda.so.580.95.05": "580.95.05", "libcuda.so.460.80": "460.80", "libcuda.so.1.1": "", "libcuda.so.1": "",
		"libnvidia-egl-wayland.so.1.1.13": "", "libcuda.so.580": "", "libcuda.so.580.95.dpkg-new": "", "libcuda.so": "",
	} {
		if got := OfLibrary(name); got != want {
			t.Errorf("%s: got %q, want %q", name, got, want)
		}
	}
}

func TestCompare(t *testing.T) {
	for _, c := range []struct {
		a, b string
		want int
	}{{"580.95.05", "580.178.04", -1}, {"12.10", "12.9", 1}, {"12", "12.0", 0}, {"535.05", "535.5", 0}} {
		if got := Compare(c.a, c.b); got != c.want {
			t.Errorf("%s against %s: got %d, want %d", c.a, c.b, got, c.want)
		}
	}
}
