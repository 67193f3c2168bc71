"""The built-in controllers, each under the name of its package in kube-controller-manager."""
