// Package console serves the web console: the pages in web/, and a JSON bridge by
// which they make some of the API's calls. Rights are checked, and changes logged,
// by package rpc, as for any other client.
//
// The pages are ES modules that a browser runs as they are, so there is nothing to build.
package console
