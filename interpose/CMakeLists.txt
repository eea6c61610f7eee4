cmake_minimum_required(VERSION 3.18)
project(overlaptrace_recorder C)
