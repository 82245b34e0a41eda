// Push puts the usual images of the test function in both test registries, for trying things by hand.
package main

import (
	"context"
	"fmt"
	"log"

	"github.com/faas-caravan/faas-caravan/integration/testimage"
)

func main() {
	variants := map[string]testimage.Variant{
		"plain":            testimage.Plain,
		"healthcheck":      testimage.Healthcheck,
		"slow-healthcheck": testimage.SlowHealthcheck,
		"http-mode":        testimage.HTTPMode,
	}
	for _, registry := range []testimage.Registry{testimage.Open(), testimage.Private()} {
		for tag, variant := range variants {
			image, err := registry.Push(context.Background(), "function:"+tag, variant)
			if err != nil {
				log.Fatal(err)
			}
			fmt.Println(image.Tag)
		}
	}
}
