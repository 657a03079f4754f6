package main

import (
	"fmt"

	"github.com/sirupsen/logrus"
	"github.com/urfave/cli/v2"

	"github.com/gpu-hook/gpu-hook/internal/discover"
	"github.com/gpu-hook/gpu-hook/internal/image"
	"github.com/gpu-hook/gpu-hook/internal/plan"
	"github.com/gpu-hook/gpu-hook/internal/request"
)

// supplyFor answers a spec's request from the host. With no request there is no
// supply, and the host is not even looked at.
func supplyFor(c *cli.Context, spec *request.Spec) (*discover.Host, *plan.Supply, error) {
	wanted, err := request.FromSpec(spec)
	if wanted == nil {
		logrus.Debug("no GPU is requested")
		return nil, nil, err
	}
	logrus.Debugf("request: %+v", *wanted)
	host, driver, err := discoverFor(c, wanted)
	if err != nil {
		return nil, nil, err
	}
	supply, err := plan.Choose(wanted, driver)
	return host, supply, err
}

// supplyForFlags answers a request that was made on the command line.
func supplyForFlags(c *cli.Context, devices, capabilities string) (*discover.Host, *plan.Supply, error) {
	host, supply, err := supplyFor(c, specFromFlags(devices, capabilities))
	if err == nil && supply == nil {
		err = fmt.Errorf("%q asks for nothing; use all, auto, none or a list of GPUs", devices)
	}
	return host, supply, err
}

func specFromFlags(devices, capabilities string) *request.Spec {
	return &request.Spec{Annotations: map[string]string{request.DevicesAnnotation: devices, request.CapabilitiesAnnotation: capabilities}}
}

func discoverFor(c *cli.Context, wanted *request.Request) (*discover.Host, *discover.Driver, error) {
	host, err := openHost(c)
	if err != nil {
		return nil, nil, err
	}
	driver, err := host.NVIDIA(wanted.Capabilities)
	if err != nil {
		return nil, nil, err
	}
	logrus.Debugf("driver %q: %d GPUs, %d files, passed over %v", driver.Version, len(driver.GPUs), len(driver.Files), driver.Rejected)
	return host, driver, nil
}

func planFor(root *image.Root, spec *request.Spec, supply *plan.Supply) (*plan.Plan, error) {
	facts, err := root.Survey(supply.Wanted())
	if err != nil {
		return nil, err
	}
	return plan.Build(supply, facts, spec)
}
