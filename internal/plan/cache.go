package plan

import (
	"path"
	"strings"

	"github.com/gpu-hook/gpu-hook/internal/image"
	"github.com/gpu-hook/gpu-hook/internal/ldcache"
	"github.com/gpu-hook/gpu-hook/internal/version"
)

// placeCaches reports whether the loader will find the entries, and go on doing
// so after ldconfig has run.
func (b *builder) placeCaches(entries []ldcache.Entry) bool {
	for _, prefixed := range b.facts.Caches[1:] {
		b.placeCache(prefixed, entries)
	}
	switch b.placeCache(b.facts.Caches[0], entries) {
	case notPlaced:
		return false
	case inRoot:
		return b.placeLoaderConf()
	}
	return true
}

func (b *builder) placeCache(cache image.CacheFile, entries []ldcache.Entry) placement {
	// Other containers may run on this root with other capabilities, so their
	// entries stay. Only those that name an earlier driver are of no use to anyone.
	updated := cache.With(entries, func(e ldcache.Entry) bool {
		if !image.LeftByEarlierStart(e) {
			return false
		}
		named := version.OfLibrary(e.Name)
		return named != "" && named != b.Driver && b.facts.Entry(e.Path).Link == ""
	})
	b.keepEarlierFallbacks(updated)
	placed := b.placeFile(File{Path: cache.Path, Content: updated.Encode(), Reason: "lets the loader find the driver"}, cache.Data)
	if placed == inRoot {
		b.addFallbacks(cache.Cache, entries)
	}
	return placed
}

// addFallbacks keeps a saved image whole. The loader tries one cache entry for
// a name, so ours must lead somewhere even when the driver is not mounted.
func (b *builder) addFallbacks(cache *ldcache.Cache, entries []ldcache.Entry) {
	if b.folder != image.DriverFolder || !b.facts.Replaceable(b.folder) {
		return
	}
	for _, e := range entries {
		if displaced, ok := cache.Lookup(e.Name, e.Flags); ok && !image.InOwnFolder(displaced.Path) && path.IsAbs(displaced.Path) {
			b.Fallbacks = append(b.Fallbacks, Link{Path: e.Path, Target: displaced.Path, Reason: "keeps the image's own copy for runs without the driver"})
		}
	}
}

// keepEarlierFallbacks repeats on the tmpfs those that it would hide, and that
// this start does not replace.
func (b *builder) keepEarlierFallbacks(cache *ldcache.Cache) {
	for _, e := range cache.Entries {
		if !image.LeftByEarlierStart(e) || !strings.HasPrefix(e.Path, b.folder+"/") || b.planned[e.Path] {
			continue
		}
		if target := b.facts.Entry(e.Path).Link; path.IsAbs(target) {
			b.addLink(e.Path, target, "the image's own copy, which was not asked of the host")
		}
	}
}

// placeLoaderConf reports whether ldconfig will keep the driver in the cache.
func (b *builder) placeLoaderConf() bool {
	if !b.facts.TakesConfEntry() {
		return false
	}
	const reason = "keeps the driver in the cache when ldconfig runs"
	if content := b.folder + "\n" + path.Join(b.folder, image.NarrowFolder) + "\n"; b.facts.Conf.Entry != content {
		b.Files = append(b.Files, File{Path: image.LoaderConfEntry, Content: []byte(content), Reason: reason})
	}
	if b.facts.Entry(image.LoaderConfFile) == (image.Entry{}) {
		b.Files = append(b.Files, File{Path: image.LoaderConfFile, Content: []byte("include " + path.Dir(image.LoaderConfEntry) + "/*.conf\n"), Reason: reason})
	}
	return true
}
