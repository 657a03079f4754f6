package main

import (
	"github.com/sirupsen/logrus"
	"github.com/urfave/cli/v2"

	"github.com/gpu-hook/gpu-hook/internal/image"
	"github.com/gpu-hook/gpu-hook/internal/plan"
	"github.com/gpu-hook/gpu-hook/internal/request"
)

// supplyFor answers a bundle's request from the host. With no request there is
// no supply, and the host is not even looked at.
func supplyFor(c *cli.Context, bundle string) (*request.Spec, *plan.Supply, error) {
	spec, err := request.ReadSpec(bundle)
	if err != nil {
		return nil, nil, err
	}
	wanted, err := request.FromSpec(spec)
	if wanted == nil {
		logrus.Debug("no GPU is requested")
		return spec, nil, err
	}
	logrus.Debugf("request: %+v", *wanted)
	host, err := openHost(c)
	if err != nil {
		return nil, nil, err
	}
	driver, err := host.NVIDIA(wanted.Capabilities)
	if err != nil {
		return nil, nil, err
	}
	logrus.Debugf("driver %q: %d GPUs, %d files, passed over %v", driver.Version, len(driver.GPUs), len(driver.Files), driver.Rejected)
	supply, err := plan.Choose(wanted, driver)
	return spec, supply, err
}

func planFor(root *image.Root, spec *request.Spec, supply *plan.Supply) (*plan.Plan, error) {
	facts, err := root.Survey(supply.Wanted())
	if err != nil {
		return nil, err
	}
	return plan.Build(supply, facts, spec)
}
