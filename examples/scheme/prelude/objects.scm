;;; Types, equality and records. layout.rs says how values are laid out.
;;;
;;; Here and in the other files, `name/2` stands in for `name` in calls with two operands.

(%define-inline (%fixnum? x) (%eq? (%tag x) %fixnum))
(%define-inline (%float? x) (%eq? (%tag x) %float))
(%define-inline (pair? x) (%eq? (%tag x) %pair))
(%define-inline (procedure? x) (%eq? (%tag x) %closure))
(%define-inline (vector? x) (%eq? (%tag x) %vector))
(%define-inline (string? x) (%eq? (%tag x) %string))
(%define-inline (char? x) (and (%eq? (%tag x) %immediate) (%< -1 (%char->fixnum x))))
(%define-inline (null? x) (%eq? x '()))
(%define-inline (not x) (%eq? x #f))
(%define-inline (boolean? x) (or (%eq? x #t) (%eq? x #f)))
(%define-inline (void . ignored) (begin))

;; The type of a record that a program declares is a list of its name.
(define-syntax %symbol (syntax-rules () ((_) 0)))
(define-syntax %values (syntax-rules () ((_) 1)))
(define-syntax %promise (syntax-rules () ((_) 2)))
(define-syntax %end-of-file (syntax-rules () ((_) 3)))

(%define-inline (%record-of? type x) (and (%eq? (%tag x) %record) (%eq? (%load x %record 0) type)))
(%define-inline (symbol? x) (%record-of? (%symbol) x))

(%define-inline (%instance accessor type x)
  (unless (%record-of? type x) (%wrong-record accessor type x) (%unreachable))
  x)

(define (%wrong-record accessor type x)
  (error (string-append (symbol->string accessor) ": expected " (symbol->string (car type)) ", got") x))

(%define-inline (eq? a b) (%eq? a b))
(%define-inline (eqv? a b) (or (%eq? a b) (and (%float? a) (%float? b) (%float= a b))))

(define (equal? a b)
  (cond ((eqv? a b) #t)
        ((pair? a) (and (pair? b) (equal? (car a) (car b)) (equal? (cdr a) (cdr b))))
        ((string? a) (and (string? b) (%eq? (%string-compare a b) 0)))
        ((vector? a)
         (and (vector? b)
              (= (vector-length a) (vector-length b))
              (let loop ((i 0))
                (or (= i (vector-length a))
                    (and (equal? (vector-ref a i) (vector-ref b i)) (loop (+ i 1)))))))
        (else #f)))

(define (force promise)
  (cond ((not (%record-of? (%promise) promise)) promise)
        (else (unless (%load promise %record 1)
                (let ((value ((%load promise %record 2))))
                  (unless (%load promise %record 1)
                    (%store! promise %record 1 #t)
                    (%store! promise %record 2 value))))
              (%load promise %record 2))))
