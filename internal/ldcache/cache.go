// Package ldcache reads and writes glibc's ld.so.cache. It trusts none of the
// bytes that it is given, and does no I/O.
package ldcache

import (
	"cmp"
	"encoding/binary"
	"slices"
	"strings"

	"github.com/gpu-hook/gpu-hook/internal/elfinfo"
)

// Path is where glibc's loader looks for its cache.
const Path = "/etc/ld.so.cache"

// Flags says which architecture's loader may use an entry.
type Flags uint32

const i386Flags, x8664Flags Flags = 0x0003, 0x0303

var archFlags = map[elfinfo.Arch]Flags{
	elfinfo.I386:    i386Flags,
	elfinfo.X8664:   x8664Flags,
	elfinfo.S390X:   0x0403,
	elfinfo.PPC64:   0x0503,
	elfinfo.PPC64LE: 0x0503,
	elfinfo.ARM:     0x0903,
	elfinfo.AArch64: 0x0a03,
	elfinfo.RISCV64: 0x1003,
}

// FlagsFor returns the flags that ldconfig gives a library of this architecture.
func FlagsFor(arch elfinfo.Arch) Flags { return archFlags[arch] }

// Entry maps the name that a program asks for to a file.
type Entry struct {
	Name      string
	Path      string
	Flags     Flags
	OSVersion uint32
	// HWCap is zero for a plain entry. For a glibc-hwcaps entry it keeps the
	// marker and the ISA level, and Subfolder replaces the index.
	HWCap     uint64
	Subfolder string
}

// Cache is a decoded cache. The zero value is an empty one for this machine.
type Cache struct {
	Entries   []Entry
	order     binary.ByteOrder
	generator string
}

// Lookup returns the plain entry that the loader would take for name.
func (c *Cache) Lookup(name string, flags Flags) (Entry, bool) {
	wanted := Entry{Name: name, Flags: flags}
	at, _ := slices.BinarySearchFunc(c.Entries, wanted, searchOrder)
	for _, e := range c.Entries[at:] {
		if searchOrder(e, wanted) != 0 {
			break
		}
		if e.HWCap == 0 {
			return e, true
		}
	}
	return Entry{}, false
}

// With returns a copy in which each of the added entries is the only one of
// its name and architecture, and which lacks the entries that drop selects.
// Rivals have to go: a hwcaps variant would win wherever it stood.
func (c *Cache) With(added []Entry, drop func(Entry) bool) *Cache {
	added = slices.SortedFunc(slices.Values(added), searchOrder)
	entries := make([]Entry, 0, len(c.Entries)+len(added))
	// Both lists are in search order, so one pass merges them.
	for _, e := range c.Entries {
		order := -1
		for len(added) > 0 {
			if order = searchOrder(e, added[0]); order <= 0 {
				break
			}
			entries, added = append(entries, added[0]), added[1:]
		}
		if rival := order == 0; !rival && !drop(e) {
			entries = append(entries, e)
		}
	}
	entries = append(entries, added...)
	return &Cache{Entries: entries, order: c.order, generator: c.generator}
}

// searchOrder is the order that the loader's binary search relies on: names
// descending, then flags descending.
func searchOrder(e, added Entry) int {
	// C's char is signed on x86 and unsigned on the others above.
	signed := added.Flags == x8664Flags || added.Flags == i386Flags
	return cmp.Or(compareNames(added.Name, e.Name, signed), cmp.Compare(added.Flags, e.Flags))
}

// compareNames orders names as the loader does: runs of digits by value, a
// digit above any other character, and the rest as C chars.
func compareNames(a, b string, signedChar bool) int {
	char := func(s string) int {
		switch {
		case s == "":
			return 0
		case signedChar:
			return int(int8(s[0]))
		}
		return int(s[0])
	}
	for a != "" {
		digitsA, digitsB := leadingDigits(a), leadingDigits(b)
		switch {
		case digitsA != "" && digitsB != "":
			x, y := strings.TrimLeft(digitsA, "0"), strings.TrimLeft(digitsB, "0")
			if c := cmp.Or(cmp.Compare(len(x), len(y)), strings.Compare(x, y)); c != 0 {
				return c
			}
			a, b = a[len(digitsA):], b[len(digitsB):]
		case digitsA != "":
			return 1
		case digitsB != "":
			return -1
		case char(a) != char(b):
			return cmp.Compare(char(a), char(b))
		default:
			a, b = a[1:], b[1:]
		}
	}
	return cmp.Compare(0, char(b))
}

func leadingDigits(s string) string {
	n := 0
	for n < len(s) && '0' <= s[n] && s[n] <= '9' {
		n++
	}
	return s[:n]
}
