package cli

import (
	"os"

	"github.com/spf13/cobra"

	"keelson.dev/keelson/internal/blob"
)

// storage is the value of the flags that say how to reach a bucket.
type storage struct{ endpoint, region, caFile string }

func storageFlags(command *cobra.Command) *storage {
	var s storage
	flags := command.Flags()
	flags.StringVar(&s.endpoint, "endpoint", "", "the `URL` of an S3 server other than Amazon's (default: $AWS_ENDPOINT_URL)")
	flags.StringVar(&s.region, "region", "", "the bucket's `region` (default: $AWS_REGION, then us-east-1)")
	flags.StringVar(&s.caFile, "endpoint-ca", "", "a `file` with the CA of that server (default: $AWS_CA_BUNDLE)")
	return &s
}

// locate reads a path, s3:// or gs://, and takes the options for it from the flags and then the environment.
func (s *storage) locate(text string) (blob.Location, blob.Options, error) {
	options := blob.Options{Endpoint: s.endpoint, Region: s.region, Proxy: nodeProxy()}
	location, err := blob.Parse(text)
	if err == nil && s.caFile != "" {
		options.CA, err = os.ReadFile(s.caFile)
	}
	if err == nil {
		options, err = options.WithEnvironment(location)
	}
	if err != nil {
		return location, options, usageError{err}
	}
	return location, options, nil
}
