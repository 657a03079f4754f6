package ldcache

// The layout is that of glibc's sysdeps/generic/dl-cache.h.
const (
	oldMagic      = "ld.so-1.7.0"
	oldCountAt    = 12
	oldHeaderSize = 16
	oldEntrySize  = 12

	newMagic       = "glibc-ld.so.cache1.1"
	newCountAt     = 20
	newStringsAt   = 24
	newOrderAt     = 28
	newExtensionAt = 32
	newHeaderSize  = 48
	newEntrySize   = 24

	orderMask         = 3
	orderLittleEndian = 2
	orderBigEndian    = 3

	extensionMagic      = 0xeaa42174
	extensionHeaderSize = 8
	sectionSize         = 16
	tagGenerator        = 0
	tagSubfolders       = 1

	hwcapMarker    = 1 << 62
	hwcapISAMask   = 0x3ff << 32
	hwcapIndexMask = 1<<32 - 1
)

// MaxSize bounds a cache file, and also the text that its entries name, which
// can be larger because strings overlap. 20,000 real entries take 2 MiB.
const MaxSize = 8 << 20

const maxEntries = 100_000

// maxString is PATH_MAX: the loader could open nothing longer.
const maxString = 4096

func isSubfolderEntry(hwcap uint64) bool {
	return hwcap&^(hwcapISAMask|hwcapIndexMask) == hwcapMarker
}
