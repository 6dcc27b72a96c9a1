"""What stands behind /ag-ui: the Agent User Interaction protocol, version 1.0."""
