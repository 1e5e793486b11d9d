"""Labels in: from layers and data sets, through one table, to objects and known ground on each scene."""
