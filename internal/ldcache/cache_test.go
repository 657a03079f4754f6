package ldcache

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
)

const x8664, i386, aarch64 Flags = 0x0303, 0x0003, 0x0a03

func keepAll(Entry) bool { return false }

func TestNamesCompareAsTheLoaderDoes(t *testing.T) {
	for _, c := range []struct {
		a, b   string
		signed bool
		want   int
	}{
		{"libx.so.10", "libx.so.9", true, 1},
		{"libx.so.01", "libx.so.1", true, 0},
		{"lib2.so", "libz.so", true, 1},
		{"libx.so", "libx.so.1", true, -1},
		{"libé.so", "libz.so", true, -1},
		{"libé.so", "libz.so", false, 1},
	} {
		if got, reverse := compareNames(c.a, c.b, c.signed), compareNames(c.b, c.a, c.signed); got != c.want || reverse != -c.want {
			t.Errorf("%q against %q, signed %t: got %d and %d, want %d", c.a, c.b, c.signed, got, reverse, c.want)
		}
	}
}

func TestWithReplacesRivalsOfTheSameArchitectureOnly(t *testing.T) {
	c := &Cache{Entries: []Entry{
		{Name: "libz.so.1", Path: "/z", Flags: x8664},
		{Name: "libcuda.so.1", Path: "/arm", Flags: aarch64},
		{Name: "libcuda.so.1", Path: "/hwcaps", Flags: x8664, HWCap: hwcapMarker, Subfolder: "x86-64-v2"},
		{Name: "libcuda.so.1", Path: "/stub", Flags: x8664},
		{Name: "libcuda.so.1", Path: "/32", Flags: i386},
		{Name: "liba.so.1", Path: "/stale", Flags: x8664},
	}}
	if e, _ := c.Lookup("libcuda.so.1", x8664); e.Path != "/stub" {
		t.Errorf("the plain entry is %q", e.Path)
	}
	added := []Entry{{Name: "libcuda.so", Path: "/link", Flags: x8664}, {Name: "libcuda.so.1", Path: "/ours", Flags: x8664}}
	var paths []string
	for _, e := range c.With(added, func(e Entry) bool { return e.Path == "/stale" }).Entries {
		paths = append(paths, e.Path)
	}
	if got, want := strings.Join(paths, " "), "/z /arm /ours /32 /link"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func randomCache(random *rand.Rand) *Cache {
	c := &Cache{order: []binary.ByteOrder{binary.LittleEndian, binary.BigEndian}[random.IntN(2)], generator: strings.Repeat("g", random.IntN(6))}
	for range random.IntN(40) {
		e := Entry{Name: fmt.Sprintf("lib%c.so.%d", 'a'+random.IntN(9), random.IntN(12)), Flags: x8664, OSVersion: random.Uint32()}
		e.Path = "/lib/" + e.Name + strings.Repeat(".0", random.IntN(2))
		switch random.IntN(4) {
		case 0:
			e.HWCap, e.Subfolder = hwcapMarker|random.Uint64N(4)<<32, fmt.Sprint("x86-64-v", random.IntN(4))
		case 1:
			e.HWCap = 1 << 63 // the legacy "tls"
		}
		c.Entries = append(c.Entries, e)
	}
	slices.SortStableFunc(c.Entries, searchOrder)
	return c
}

func TestEncodingLosesNothing(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 300 {
		c := randomCache(random).With([]Entry{{Name: "libe.so.5", Path: "/ours", Flags: x8664}}, keepAll)
		decoded, err := Decode(c.Encode())
		if err != nil || !slices.Equal(decoded.Entries, c.Entries) || decoded.generator != c.generator {
			t.Fatalf("%+v came back as %+v, %v", c, decoded, err)
		}
		if e, _ := decoded.Lookup("libe.so.5", x8664); e.Path != "/ours" || !slices.IsSortedFunc(decoded.Entries, searchOrder) {
			t.Fatalf("the added entry is lost in %+v", decoded)
		}
	}
}

func TestEveryTruncationIsRefused(t *testing.T) {
	data := (&Cache{Entries: []Entry{{Name: "a", Path: "/a", HWCap: hwcapMarker, Subfolder: "v2"}}, generator: "test"}).Encode()
	for size := range data {
		if _, err := Decode(data[:size]); err == nil || errors.Is(err, ErrNotACache) != (size < len(newMagic)) {
			t.Errorf("%d of %d bytes: %v", size, len(data), err)
		}
	}
}

func FuzzDecode(f *testing.F) {
	f.Add(randomCache(rand.New(rand.NewPCG(2, 2))).Encode())
	f.Add([]byte(oldMagic + "\x00\x01\x00\x00\x00\x03\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00a\x00"))
	if machine, err := os.ReadFile(Path); err == nil {
		f.Add(machine)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		c, err := Decode(data)
		if err != nil {
			return
		}
		again, err := Decode(c.With(nil, keepAll).Encode())
		if err != nil || !slices.Equal(again.Entries, c.Entries) {
			t.Fatalf("%+v came back as %+v, %v", c, again, err)
		}
	})
}
