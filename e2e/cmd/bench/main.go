// Command bench measures what a GPU adds to `runc run /bin/true`, and what each
// command takes.
package main

import (
	"flag"
	"fmt"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/gpu-hook/gpu-hook/e2e/testbed"
)

var (
	runs = flag.Int("runs", 100, "rounds of each mode in a warm case")
	only = flag.String("only", "", "run only the tables whose title contains this")
	cold = flag.Bool("cold", false, "add a case that drops the whole machine's page cache before each start")
)

func main() {
	flag.Parse()
	testbed.Main(thisNode, simulatedNode(8, 0), simulatedNode(64, 5000))
}

func thisNode(t testbed.T) {
	bed := testbed.New(t, testbed.NativeView())
	small, large := []string{bed.SmallImage().Root}, bed.LargeLayers()
	driver := "real driver " + testbed.RealDriver
	if testbed.RealDriver == "" {
		driver = "SIMULATED driver"
		bed.Boot(bed.Host(0))
	}
	runc, _, _ := strings.Cut(testbed.Run(testbed.Find(t, "runc"), "--version").OK(t), "\n")
	fmt.Printf("%s, %s, cgroup %s, Linux %s\n", driver, runc, testbed.NativeView(), testbed.Run("uname", "-r").OK(t))

	cases := []startCase{
		{name: "small image", layers: small, rounds: *runs, atOnce: 1},
		{name: "large image", layers: large, rounds: *runs, atOnce: 1},
		{name: "large image, read-only", layers: large, rounds: *runs, atOnce: 1, readOnly: true},
		// The starts of one round stall together, so this needs as many rounds as the others.
		{name: "large image, 16 at once", layers: large, rounds: *runs, atOnce: 16},
	}
	if *cold {
		cases = append(cases, startCase{name: "large image, cold page cache", layers: large, rounds: max(*runs/10, 3), atOnce: 1, cold: true})
	}
	timeStarts(bed, append(ownModes(bed), nvidiaModes(bed, small)...), cases...)
	timeCommands(bed, "commands on this node", large, testbed.RealDriver != "")
	timeInputs(bed, small, large)
}

func simulatedNode(gpus, cacheEntries int) func(testbed.T) {
	return func(t testbed.T) {
		bed := testbed.New(t, testbed.NativeView())
		small, minors := []string{bed.SmallImage().Root}, make([]uint32, gpus)
		for i := range minors {
			minors[i] = uint32(i)
		}
		host, name := bed.Host(minors...), fmt.Sprint(gpus, " SIMULATED GPUs")
		if host.Ldconfig(); cacheEntries > 0 {
			host.GrowCache(cacheEntries)
			name += fmt.Sprint(", a host cache of ", cacheEntries)
		}
		bed.Boot(host)
		bed.Mount(host.Path("/etc/ld.so.cache"), "/etc/ld.so.cache", "", unix.MS_BIND, "")
		timeStarts(bed, ownModes(bed), startCase{name: name, layers: small, rounds: *runs, atOnce: 1})
		timeCommands(bed, "commands with "+name, small, false)
	}
}
